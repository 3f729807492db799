// The descriptor that tells a program of events. It is a timerfd: unlike a socket or an eventfd it
// never polls as writable, and unlike a pipe it has no other end to keep. A read of it waits as one
// of the kernel's event files does, with O_NONBLOCK, signals and cancellation, and clears it.
#pragma once

#include "base/error.h"
#include "net/os/fd.h"

#include <cstdint>

namespace urxe {

Result<Fd> create_event_signal();

// What a read gives where the kernel cannot be told another value.
inline constexpr std::uint64_t plain_signal = 1;

// Makes the descriptor readable. A read gives `value`, which must not be 0, or else `plain_signal`.
// False if `fd` is some other kind of file.
bool raise_event_signal(int fd, std::uint64_t value);
void clear_event_signal(int fd);

bool is_event_signal(int fd);

}  // namespace urxe
