/* Preloaded under qemu-user. QEMU 7 answers an ioctl that it does not know with ENOSYS, where Linux
 * gives ENOTTY, which libibverbs relies on. */
#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

int ioctl(int fd, unsigned long request, void* argument) {
    const long result = syscall(SYS_ioctl, fd, request, argument);
    if (result < 0 && errno == ENOSYS) {
        errno = ENOTTY;
    }
    return (int)result;
}
