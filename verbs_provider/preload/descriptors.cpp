#include "verbs_provider/preload/descriptors.h"

#include "net/os/errno_kept.h"
#include "verbs_provider/preload/libc.h"
#include "verbs_provider/preload/loader.h"

#include <fcntl.h>

#include <array>
#include <atomic>

namespace urxe::preload {
namespace {

// A role, and above it the low bits of the file's inode number. Those expose a descriptor that was
// closed where no hook could see it (by fclose, or by Go's own system calls) and then reused.
using Mark = std::uint32_t;
constexpr unsigned role_bits = 3;
constexpr Mark role_mask = (1U << role_bits) - 1;

// As many as fs.nr_open allows by default. Pages that are never written take no memory.
constexpr unsigned capacity = 1U << 20;
std::array<std::atomic<Mark>, capacity> marks;
std::atomic<unsigned> marked_end;  // no descriptor from here on has a mark

// Programs pick low numbers by hand (`exec 3>file`, a daemon's 0 to 2), so urxe's own lie above
// those. They stay below 64 while they can: growing the kernel's table stalls a threaded program.
constexpr int lowest_reserved = 32;

FdRole role_in(Mark mark) {
    return static_cast<FdRole>(mark & role_mask);
}

// 0 if `fd` is not open.
Mark mark_for(int fd, FdRole role) {
    const ErrnoKept errno_kept;
    struct stat status{};
    const bool is_open = next.fstat(fd, &status) == 0;
    return is_open ? static_cast<Mark>(status.st_ino << role_bits) | static_cast<Mark>(role) : 0;
}

bool is_tracked(int fd) {
    return static_cast<unsigned>(fd) < marked_end.load(std::memory_order_relaxed);
}

}  // namespace

FdRole role_of(int fd) {
    const Mark mark = is_tracked(fd) ? marks[fd].load(std::memory_order_relaxed) : 0;
    if (mark == 0) [[likely]] {
        return FdRole::none;
    }
    return mark == mark_for(fd, role_in(mark)) ? role_in(mark) : FdRole::none;
}

FdRole last_role_of(int fd) {
    return is_tracked(fd) ? role_in(marks[fd].load(std::memory_order_relaxed)) : FdRole::none;
}

bool assign(int fd, FdRole role) {
    const auto index = static_cast<unsigned>(fd);
    const Mark mark = index < capacity ? mark_for(fd, role) : 0;
    if (mark == 0) {
        return false;
    }
    marks[index] = mark;
    unsigned end = marked_end;
    while (end <= index && !marked_end.compare_exchange_weak(end, index + 1)) {
    }
    return true;
}

// The mark goes last. Closing takes a while, and another thread's command must get EBADF meanwhile,
// and not reach the timer behind the descriptor.
void forget(int fd) {
    if (!is_tracked(fd) || marks[fd] == 0 || in_vfork_child()) {
        return;
    }
    if (is_served(role_in(marks[fd]))) {
        active_backend()->close(fd);
    }
    marks[fd] = 0;
}

int next_with_role(unsigned fd) {
    for (; fd < marked_end; ++fd) {
        if (role_of(static_cast<int>(fd)) != FdRole::none) {
            return static_cast<int>(fd);
        }
    }
    return -1;
}

int reserve(int fd) {
    forget(fd);
    if (fd < lowest_reserved) {
        const ErrnoKept errno_kept;
        if (const int moved = next.fcntl(fd, F_DUPFD_CLOEXEC, lowest_reserved); moved >= 0) {
            next.close(fd);
            fd = moved;
        }
    }
    assign(fd, FdRole::reserved);
    return fd;
}

void unreserve(int fd) {
    if (is_tracked(fd)) {
        marks[fd] = 0;
    }
}

void replace(int fd, int other) {
    const FdRole role = role_of(fd);
    const int flags = (next.fcntl(fd, F_GETFD) & FD_CLOEXEC) != 0 ? O_CLOEXEC : 0;
    if (role != FdRole::none && next.dup3(other, fd, flags) == fd) {
        assign(fd, role);
    }
}

}  // namespace urxe::preload
