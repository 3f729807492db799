// Asking about RDMA paths, and about the descriptors of device nodes.
#include "verbs_provider/preload/descriptors.h"
#include "verbs_provider/preload/libc.h"
#include "verbs_provider/preload/paths.h"

#include <fcntl.h>
#include <sys/sysmacros.h>

namespace urxe::preload {
namespace {

// Whatever is behind a node's descriptor, the libraries insist on a character device with the
// number that sysfs gives.
constexpr const char* null_device = "/dev/null";

// A chroot may have no /dev/null.
int describe_node(struct stat* status) {
    if (next.stat(null_device, status) != 0 || !S_ISCHR(status->st_mode)) {
        *status = {};
        status->st_mode = S_IFCHR | 0666;
        status->st_nlink = 1;
        status->st_rdev = makedev(1, 3);
    }
    return 0;
}

[[gnu::noinline]] int stat_rdma_path(const char* path, struct stat* status) {
    const Redirection redirection(AT_FDCWD, path);
    return redirection.kind() == PathKind::node ? describe_node(status)
                                                : next.stat(redirection.path(), status);
}

bool names_node(int fd, const char* path, int flags) {
    return (flags & AT_EMPTY_PATH) != 0 && (path == nullptr || *path == '\0') &&
           role_of(fd) == FdRole::node;
}

}  // namespace

URXE_HOOK(int, stat, (const char* path, struct stat* status)) {
    return may_be_rdma_path(path) ? stat_rdma_path(path, status) : next.stat(path, status);
}
URXE_ALIAS(stat64, stat);

URXE_HOOK(int, lstat, (const char* path, struct stat* status)) {
    return redirected(path, [=](const char* actual) { return next.lstat(actual, status); });
}
URXE_ALIAS(lstat64, lstat);

URXE_HOOK(int, fstat, (int fd, struct stat* status)) {
    return role_of(fd) == FdRole::node ? describe_node(status) : next.fstat(fd, status);
}
URXE_ALIAS(fstat64, fstat);

URXE_HOOK(int, fstatat, (int fd, const char* path, struct stat* status, int flags)) {
    return redirected_at(
        fd, names_node(fd, path, flags) ? null_device : path,
        [=](const char* actual) { return next.fstatat(fd, actual, status, flags); });
}
URXE_ALIAS(fstatat64, fstatat);

URXE_HOOK(int, statx, (int fd, const char* path, int flags, unsigned mask, struct statx* status)) {
    return redirected_at(
        fd, names_node(fd, path, flags) ? null_device : path,
        [=](const char* actual) { return next.statx(fd, actual, flags, mask, status); });
}

// Programs that were built for glibc before 2.33, as conda's are, call these four.
URXE_HOOK(int, __xstat, (int /*version*/, const char* path, struct stat* status)) {
    return hook_stat(path, status);
}
URXE_ALIAS(__xstat64, __xstat);

URXE_HOOK(int, __lxstat, (int /*version*/, const char* path, struct stat* status)) {
    return hook_lstat(path, status);
}
URXE_ALIAS(__lxstat64, __lxstat);

URXE_HOOK(int, __fxstat, (int /*version*/, int fd, struct stat* status)) {
    return hook_fstat(fd, status);
}
URXE_ALIAS(__fxstat64, __fxstat);

URXE_HOOK(int, __fxstatat,
          (int /*version*/, int fd, const char* path, struct stat* status, int flags)) {
    return hook_fstatat(fd, path, status, flags);
}
URXE_ALIAS(__fxstatat64, __fxstatat);

URXE_HOOK(int, access, (const char* path, int mode)) {
    return redirected(path, [=](const char* actual) { return next.access(actual, mode); });
}

URXE_HOOK(int, euidaccess, (const char* path, int mode)) {
    return redirected(path, [=](const char* actual) { return next.euidaccess(actual, mode); });
}
URXE_ALIAS(eaccess, euidaccess);

URXE_HOOK(int, faccessat, (int fd, const char* path, int mode, int flags)) {
    return redirected_at(
        fd, path, [=](const char* actual) { return next.faccessat(fd, actual, mode, flags); });
}

// `ls -l` asks these two.
URXE_HOOK(ssize_t, getxattr, (const char* path, const char* name, void* value, std::size_t size)) {
    return redirected(path,
                      [=](const char* actual) { return next.getxattr(actual, name, value, size); });
}

URXE_HOOK(ssize_t, lgetxattr, (const char* path, const char* name, void* value, std::size_t size)) {
    return redirected(
        path, [=](const char* actual) { return next.lgetxattr(actual, name, value, size); });
}

URXE_HOOK(ssize_t, readlink, (const char* path, char* link, std::size_t size)) {
    return redirected(path, [=](const char* actual) { return next.readlink(actual, link, size); });
}

URXE_HOOK(ssize_t, __readlink_chk,
          (const char* path, char* link, std::size_t size, std::size_t room)) {
    check_room(size, room);
    return hook_readlink(path, link, size);
}

URXE_HOOK(ssize_t, readlinkat, (int fd, const char* path, char* link, std::size_t size)) {
    return redirected_at(
        fd, path, [=](const char* actual) { return next.readlinkat(fd, actual, link, size); });
}

URXE_HOOK(ssize_t, __readlinkat_chk,
          (int fd, const char* path, char* link, std::size_t size, std::size_t room)) {
    check_room(size, room);
    return hook_readlinkat(fd, path, link, size);
}

URXE_HOOK(char*, canonicalize_file_name, (const char* path)) {
    return redirected(path, [](const char* actual) { return next.canonicalize_file_name(actual); });
}

URXE_HOOK(char*, realpath, (const char* path, char* resolved)) {
    // Before glibc 2.36 dlsym finds the oldest realpath, which cannot allocate its result.
    if (resolved == nullptr) {
        return hook_canonicalize_file_name(path);
    }
    return redirected(path, [=](const char* actual) { return next.realpath(actual, resolved); });
}

URXE_HOOK(char*, __realpath_chk, (const char* path, char* resolved, std::size_t room)) {
    check_room(PATH_MAX, room);
    return hook_realpath(path, resolved);
}

}  // namespace urxe::preload
