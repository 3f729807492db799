// One descriptor for an event channel that has several sources of events.
#pragma once

#include "base/error.h"
#include "net/os/fd.h"

#include <span>

namespace urxe::provider {

// It is readable while any of these is.
Result<Fd> join_descriptors(std::span<const int> descriptors);

// Waits until it is readable, as the kernel's GET_EVENT would: it honours O_NONBLOCK, and a signal
// interrupts it unless its handler has SA_RESTART.
Status wait_on_joint_descriptor(int fd);

}  // namespace urxe::provider
