// Which of the process's descriptors concern urxe. Asking about any other takes one load, with no
// lock and no system call: the hooks that ask run for every descriptor, in signal handlers too.
#pragma once

#include <cstdint>

namespace urxe::preload {

enum class FdRole : std::uint8_t {
    none,
    node,      // the program's descriptor of a device node
    events,    // the program's completion channel or async_fd
    counter,   // the program's descriptor of a counter in sysfs
    reserved,  // one of urxe's own
    spare,     // one of urxe's own that goes through exec: see inheritance.h
};

FdRole role_of(int fd);
// Cheaper, but does not notice if the descriptor was closed where no hook could see it.
FdRole last_role_of(int fd);

// Whether liburxe.so has a file behind such a descriptor of the program's.
inline bool is_served(FdRole role) {
    return role == FdRole::node || role == FdRole::events;
}

// False if `fd` is not open, or too large to be tracked.
bool assign(int fd, FdRole role);

// Drops the role. liburxe.so hears of it if it served the descriptor.
void forget(int fd);

// The first descriptor from `fd` on that has a role, or -1.
int next_with_role(unsigned fd);

// See FdGuard in net/os/fd.h.
int reserve(int fd);
void unreserve(int fd);

// Puts the file of `other` behind `fd`, which keeps its role and its close-on-exec flag.
void replace(int fd, int other);

}  // namespace urxe::preload
