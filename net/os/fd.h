// An owned file descriptor.
#pragma once

#include "net/os/cancellation.h"

#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <utility>

namespace urxe {

// Inside another program, keeps that program from closing or replacing urxe's descriptors.
struct FdGuard {
    int (*reserve)(int fd);  // may move the descriptor, and returns its number
    void (*unreserve)(int fd);
};
inline std::atomic<const FdGuard*> fd_guard;

class Fd {
public:
    Fd() = default;
    // The number may change: from here on use `get`, and close only through this object.
    explicit Fd(int fd) : fd_(fd) {
        if (const FdGuard* guard = fd_guard; guard != nullptr && fd >= 0) {
            fd_ = guard->reserve(fd);
        }
    }
    Fd(Fd&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
    Fd& operator=(Fd&& other) noexcept {
        std::swap(fd_, other.fd_);
        return *this;
    }
    ~Fd() { reset(); }

    [[nodiscard]] int get() const { return fd_; }
    explicit operator bool() const { return fd_ >= 0; }

    [[nodiscard]] int release() {
        if (const FdGuard* guard = fd_guard; guard != nullptr && fd_ >= 0) {
            guard->unreserve(fd_);
        }
        return std::exchange(fd_, -1);
    }
    void reset() {
        if (fd_ >= 0) {
            const CancellationDeferred deferred;
            ::close(release());
        }
    }

private:
    int fd_ = -1;
};

// Tells one socket from another that took its descriptor's number. 0 for anything else.
inline ino_t socket_identity(int fd) {
    struct stat status{};
    return ::fstat(fd, &status) == 0 && S_ISSOCK(status.st_mode) ? status.st_ino : 0;
}

}  // namespace urxe
