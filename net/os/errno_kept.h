// Leaves errno as the host program had it.
#pragma once

#include <cerrno>

namespace urxe {

class ErrnoKept {
public:
    ErrnoKept() = default;
    ErrnoKept(const ErrnoKept&) = delete;
    ErrnoKept& operator=(const ErrnoKept&) = delete;
    ~ErrnoKept() { errno = value_; }

private:
    int value_ = errno;
};

}  // namespace urxe
