// Opening and listing RDMA paths. libc's own calls of open bypass a hook, so each way in has one.
#include "verbs_provider/preload/counter_hooks.h"
#include "verbs_provider/preload/descriptors.h"
#include "verbs_provider/preload/libc.h"
#include "verbs_provider/preload/loader.h"
#include "verbs_provider/preload/paths.h"
#include "verbs_provider/preload/pkey_file.h"
#include "verbs_provider/preload/truncation_hooks.h"

#include <fcntl.h>

#include <cerrno>
#include <cstdarg>
#include <cstring>

namespace urxe::preload {
namespace {

int open_node(const char* node, int flags) {
    const Backend* backend = load_backend();
    activate(backend);
    const int fd = backend->open(node, flags);
    if (fd < 0 || assign(fd, FdRole::node)) {
        return fd;
    }
    backend->close(fd);
    next.close(fd);
    errno = EMFILE;
    return -1;
}

[[gnu::noinline]] int open_rdma_path(int folder, const char* path, int flags, mode_t mode) {
    const Redirection redirection(folder, path);
    const PathKind kind = redirection.kind();
    if (kind == PathKind::unchanged) {
        const int fd = watched_open(folder, path, flags,
                                    [=] { return next.openat(folder, path, flags, mode); });
        if ((flags & O_ACCMODE) == O_RDONLY && is_resolved_counter(path)) {
            watch_counter(fd);
        }
        return fd;
    }
    if (kind == PathKind::node && (flags & (O_PATH | O_DIRECTORY)) == 0) {
        return open_node(redirection.absolute(), flags);
    }
    // As in sysfs, nothing can be made or changed here.
    if (kind != PathKind::node && ((flags & O_ACCMODE) != O_RDONLY || (flags & O_CREAT) != 0)) {
        errno = EACCES;
        return -1;
    }
    const int fd = next.open(redirection.path(), flags, mode);
    if (kind == PathKind::counter) {
        watch_counter(fd);
    }
    return fd < 0 && kind == PathKind::pkey_file && errno != ENOTDIR ? pkey_file::open() : fd;
}

[[gnu::noinline]] FILE* fopen_rdma_path(const char* path, const char* mode) {
    const Redirection redirection(AT_FDCWD, path);
    before_fopen(redirection.path(), mode);
    const bool is_counter = redirection.kind() == PathKind::counter || is_resolved_counter(path);
    FILE* stream = next.fopen(redirection.path(), mode);
    if (stream != nullptr && is_counter) {
        watch_counter(::fileno(stream));
    }
    return stream;
}

bool takes_mode(int flags) {
    return (flags & O_CREAT) != 0 || (flags & O_TMPFILE) == O_TMPFILE;
}

}  // namespace

URXE_HOOK(int, open, (const char* path, int flags, ...)) {
    va_list arguments;
    va_start(arguments, flags);
    const mode_t mode = takes_mode(flags) ? va_arg(arguments, mode_t) : 0;
    va_end(arguments);
    return may_be_rdma_path(path)
               ? open_rdma_path(AT_FDCWD, path, flags, mode)
               : watched_open(AT_FDCWD, path, flags, [=] { return next.open(path, flags, mode); });
}
URXE_ALIAS(open64, open);

URXE_HOOK(int, openat, (int folder, const char* path, int flags, ...)) {
    va_list arguments;
    va_start(arguments, flags);
    const mode_t mode = takes_mode(flags) ? va_arg(arguments, mode_t) : 0;
    va_end(arguments);
    return may_be_rdma_path(path) ? open_rdma_path(folder, path, flags, mode)
                                  : watched_open(folder, path, flags, [=] {
                                        return next.openat(folder, path, flags, mode);
                                    });
}
URXE_ALIAS(openat64, openat);

// What _FORTIFY_SOURCE makes of a call without a mode.
URXE_HOOK(int, __open_2, (const char* path, int flags)) {
    return hook_open(path, flags, 0);
}
URXE_ALIAS(__open64_2, __open_2);

URXE_HOOK(int, __openat_2, (int folder, const char* path, int flags)) {
    return hook_openat(folder, path, flags, 0);
}
URXE_ALIAS(__openat64_2, __openat_2);

URXE_HOOK(FILE*, fopen, (const char* path, const char* mode)) {
    if (may_be_rdma_path(path)) {
        return fopen_rdma_path(path, mode);
    }
    before_fopen(path, mode);
    return next.fopen(path, mode);
}
URXE_ALIAS(fopen64, fopen);

URXE_HOOK(DIR*, opendir, (const char* path)) {
    return redirected(path, [](const char* actual) { return next.opendir(actual); });
}

URXE_HOOK(int, chdir, (const char* path)) {
    return redirected(path, [](const char* actual) { return next.chdir(actual); });
}

// Through the hooks rather than with another pattern, so that the matches keep their usual names.
URXE_HOOK(int, glob, (const char* pattern, int flags, GlobErrorHandler on_error, glob_t* found)) {
    const bool may_match = may_be_rdma_path(pattern) ||
                           (pattern != nullptr && std::strstr(pattern, class_folder) == pattern);
    if (may_match && found != nullptr && (flags & GLOB_ALTDIRFUNC) == 0) {
        found->gl_opendir = [](const char* path) -> void* { return hook_opendir(path); };
        found->gl_readdir = [](void* folder) { return ::readdir(static_cast<DIR*>(folder)); };
        found->gl_closedir = [](void* folder) { ::closedir(static_cast<DIR*>(folder)); };
        found->gl_stat = ::stat;
        found->gl_lstat = ::lstat;
        flags |= GLOB_ALTDIRFUNC;
    }
    return next.glob(pattern, flags, on_error, found);
}
URXE_ALIAS(glob64, glob);

}  // namespace urxe::preload
