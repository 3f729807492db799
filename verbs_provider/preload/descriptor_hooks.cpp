// Carries the calls on device nodes and event files to liburxe.so, follows their descriptors
// through dup and close, and keeps urxe's own descriptors out of the program's reach.
#include "verbs_provider/preload/counter_hooks.h"
#include "verbs_provider/preload/descriptors.h"
#include "verbs_provider/preload/identity_hooks.h"
#include "verbs_provider/preload/libc.h"
#include "verbs_provider/preload/loader.h"
#include "verbs_provider/preload/memory_hooks.h"
#include "verbs_provider/preload/pkey_file.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdarg>

namespace urxe::preload {
namespace {

// A vfork child has descriptors of its own, and runs none of urxe's code: it may do as it likes
// with those that its exec will close.
bool is_reserved(int fd) {
    const FdRole role = role_of(fd);
    return role == FdRole::spare || (role == FdRole::reserved && !in_vfork_child());
}

// Gives `copy`, the result of some kind of dup, the role of `fd`.
int follow_duplicate(int fd, int copy) {
    if (copy < 0 || copy == fd) {
        return copy;
    }
    forget(copy);
    const FdRole role = role_of(fd);
    if (role == FdRole::counter) {
        watch_counter(copy);
    }
    if (!is_served(role) || in_vfork_child()) {
        return copy;
    }
    if (assign(copy, role) && active_backend()->duplicate(fd, copy)) {
        return copy;
    }
    forget(copy);
    next.close(copy);
    errno = EMFILE;
    return -1;
}

// Another thread may be about to use the old number, so the descriptor cannot move out of the way.
// EBUSY is what Linux answers for a number that is taken but not yet the program's.
int refuse_replacement() {
    static std::atomic<bool> said;
    if (!said.exchange(true)) {
        complain("dup2 was refused with EBUSY: its target is a descriptor that urxe is using");
    }
    errno = EBUSY;
    return -1;
}

// urxe makes these by number for each packet, and no hook has an interest in them.
bool is_of_the_data_path(long number) {
    return number == SYS_sendmsg || number == SYS_sendmmsg || number == SYS_recvmsg ||
           number == SYS_recvmmsg || number == SYS_futex;
}

// Has `close_run` close each run of descriptors between the reserved ones.
template <class CloseRun>
int close_around_reserved(unsigned first, unsigned last, CloseRun close_run) {
    if (first > last) {
        return close_run(first, last);
    }
    for (int fd = next_with_role(first); fd >= 0 && static_cast<unsigned>(fd) <= last;
         fd = next_with_role(fd + 1)) {
        if (!is_reserved(fd)) {
            forget(fd);
            continue;
        }
        if (first < static_cast<unsigned>(fd) && close_run(first, fd - 1) != 0) {
            return -1;
        }
        first = fd + 1;
    }
    return first <= last ? close_run(first, last) : 0;
}

}  // namespace

URXE_HOOK(ssize_t, write, (int fd, const void* data, std::size_t size)) {
    if (role_of(fd) == FdRole::node) [[unlikely]] {
        return active_backend()->write(fd, data, size);
    }
    return next.write(fd, data, size);
}

// The file checks for itself that the descriptor is still its own, which saves a system call.
URXE_HOOK(ssize_t, read, (int fd, void* buffer, std::size_t size)) {
    const FdRole role = last_role_of(fd);
    if (role == FdRole::events) [[unlikely]] {
        return active_backend()->read(fd, buffer, size);
    }
    if (role == FdRole::counter) [[unlikely]] {
        before_counter_read(fd);
    }
    return fd == pkey_file::descriptor ? pkey_file::read(buffer, size)
                                       : next.read(fd, buffer, size);
}

URXE_HOOK(ssize_t, __read_chk, (int fd, void* buffer, std::size_t size, std::size_t room)) {
    check_room(size, room);
    return hook_read(fd, buffer, size);
}

URXE_HOOK(int, ioctl, (int fd, unsigned long request, ...)) {
    va_list arguments;
    va_start(arguments, request);
    void* argument = va_arg(arguments, void*);
    va_end(arguments);

    if (is_served(role_of(fd))) [[unlikely]] {
        const int result = active_backend()->ioctl(fd, request, argument);
        if (result == 0 || errno != ENOTTY) {
            return result;
        }
    }
    return next.ioctl(fd, request, argument);
}

// Reports success for a reserved descriptor: a program that closes all that /proc lists may check.
URXE_HOOK(int, close, (int fd)) {
    if (is_reserved(fd) || fd == pkey_file::descriptor) [[unlikely]] {
        return 0;
    }
    forget(fd);
    return next.close(fd);
}

URXE_HOOK(int, close_range, (unsigned first, unsigned last, int flags)) {
    const auto close_run = [flags](unsigned from, unsigned to) {
        return next.close_range(from, to, flags);
    };
    const bool only_marks = (flags & CLOSE_RANGE_CLOEXEC) != 0;
    return only_marks ? close_run(first, last) : close_around_reserved(first, last, close_run);
}

URXE_HOOK(void, closefrom, (int first)) {
    constexpr unsigned all = ~0U;
    close_around_reserved(first > 0 ? first : 0, all, [](unsigned from, unsigned to) {
        if (to == all) {
            next.closefrom(static_cast<int>(from));
        }
        for (; to != all && from <= to; ++from) {  // not close_range, which old kernels lack
            next.close(static_cast<int>(from));
        }
        return 0;
    });
}

// Programs older than libc's close_range make the system call by its number.
URXE_HOOK(long, syscall, (long number, ...)) {
    std::array<long, 6> word{};
    va_list arguments;
    va_start(arguments, number);
    for (long& each : word) {
        each = va_arg(arguments, long);
    }
    va_end(arguments);

    if (is_of_the_data_path(number)) {
        return next.syscall(number, word[0], word[1], word[2], word[3], word[4], word[5]);
    }
    if (number == SYS_close_range) {
        return hook_close_range(static_cast<unsigned>(word[0]), static_cast<unsigned>(word[1]),
                                static_cast<int>(word[2]));
    }
    if (number == SYS_close && role_of(static_cast<int>(word[0])) != FdRole::none) {
        return hook_close(static_cast<int>(word[0]));
    }
    before_system_call(number, word[0]);
    const long result = watched_system_call(number, word);
    after_system_call(number);
    return result;
}

URXE_HOOK(int, dup, (int fd)) {
    return follow_duplicate(fd, next.dup(fd));
}

URXE_HOOK(int, dup2, (int fd, int copy)) {
    return is_reserved(copy) ? refuse_replacement() : follow_duplicate(fd, next.dup2(fd, copy));
}

URXE_HOOK(int, dup3, (int fd, int copy, int flags)) {
    return is_reserved(copy) ? refuse_replacement()
                             : follow_duplicate(fd, next.dup3(fd, copy, flags));
}

URXE_HOOK(int, fcntl, (int fd, int command, ...)) {
    va_list arguments;
    va_start(arguments, command);
    void* argument = va_arg(arguments, void*);
    va_end(arguments);

    const int result = next.fcntl(fd, command, argument);
    if (command == F_SETFL && result == 0 && role_of(fd) == FdRole::events) {
        int is_async = (reinterpret_cast<std::uintptr_t>(argument) & O_ASYNC) != 0 ? 1 : 0;
        return active_backend()->ioctl(fd, FIOASYNC, &is_async);
    }
    const bool duplicates = command == F_DUPFD || command == F_DUPFD_CLOEXEC;
    return duplicates ? follow_duplicate(fd, result) : result;
}
URXE_ALIAS(fcntl64, fcntl);

}  // namespace urxe::preload
