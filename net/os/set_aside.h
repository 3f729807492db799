// For a descriptor that urxe keeps even in a program that never uses a device, such as a shell.
#pragma once

#include "net/os/fd.h"

#include <fcntl.h>

namespace urxe {

// Moves it above the numbers that scripts pick by hand, if the process may have that many.
inline Fd set_aside(Fd fd) {
    constexpr int lowest = 768;
    Fd moved(::fcntl(fd.get(), F_DUPFD_CLOEXEC, lowest));
    return moved ? std::move(moved) : std::move(fd);
}

}  // namespace urxe
