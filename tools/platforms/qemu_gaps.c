/* Preloaded under qemu-user, for where QEMU 7 differs from Linux so that urxe could not work.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

/* It answers an unknown request with ENOSYS. libibverbs relies on Linux's ENOTTY. */
int ioctl(int fd, unsigned long request, void* argument) {
    const long result = syscall(SYS_ioctl, fd, request, argument);
    if (result < 0 && errno == ENOSYS) {
        errno = ENOTTY;
    }
    return (int)result;
}

/* It refuses to make a child without an exit signal. */
int __clone(int (*function)(void*), void* stack, int flags, void* argument) {
    return clone(function, stack, flags | SIGCHLD, argument);
}

/* It cannot pass on a steering program. Without one, only the shared-memory link works. */
int setsockopt(int fd, int level, int name, const void* value, socklen_t size) {
    if (level == SOL_SOCKET && name == SO_ATTACH_REUSEPORT_CBPF) {
        return 0;
    }
    return (int)syscall(SYS_setsockopt, fd, level, name, value, size);
}

static long (*next_syscall)(long, ...);

/* It makes up /proc/self/maps once, at the open, where Linux does at each read. */
static void renew_if_maps(int fd) {
    static const char made_up[] = "/memfd:qemu-open";
    char link[32];
    char name[sizeof made_up] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    next_syscall(SYS_readlinkat, AT_FDCWD, link, name, sizeof name - 1);
    if (strcmp(name, made_up) == 0) {
        const long fresh = next_syscall(SYS_openat, AT_FDCWD, "/proc/self/maps", O_RDONLY);
        next_syscall(SYS_dup3, fresh, fd, O_CLOEXEC);
        next_syscall(SYS_close, fresh);
    }
}

long syscall(long number, ...) {
    long word[6];
    va_list arguments;
    va_start(arguments, number);
    for (int index = 0; index < 6; ++index) {
        word[index] = va_arg(arguments, long);
    }
    va_end(arguments);
    if (next_syscall == NULL) {
        next_syscall = dlsym(RTLD_NEXT, "syscall");
    }
    if (number == SYS_pread64 && word[3] == 0) {
        renew_if_maps((int)word[0]);
    }
    return next_syscall(number, word[0], word[1], word[2], word[3], word[4], word[5]);
}
