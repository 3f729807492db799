// Opening and listing RDMA paths. libc's own calls of open bypass a hook, so each way in has one.
#include "verbs_provider/preload/counter_hooks.h"
#include "verbs_provider/preload/descriptors.h"
#include "verbs_provider/preload/libc.h"
#include "verbs_provider/preload/loader.h"
#include "verbs_provider/preload/paths.h"
#include "verbs_provider/preload/pkey_file.h"
#include "verbs_provider/preload/truncation_hooks.h"

#include <fcntl.h>

#include <array>
#include <cerrno>
#include <cstdarg>
#include <cstdio>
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

// As in sysfs, nothing can be made or changed there.
bool is_read_only(PathKind kind) {
    return kind != PathKind::unchanged && kind != PathKind::node;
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
    if (is_read_only(kind) && (flags & (O_ACCMODE | O_CREAT | O_TRUNC)) != O_RDONLY) {
        errno = EACCES;
        return -1;
    }
    const int fd = next.open(redirection.path(), flags, mode);
    if (kind == PathKind::counter) {
        watch_counter(fd);
    }
    return fd < 0 && kind == PathKind::pkey_file && errno != ENOTDIR ? pkey_file::open() : fd;
}

// `open(path)` is libc's fopen or freopen.
template <class Open>
[[gnu::noinline]] FILE* open_rdma_stream(const char* path, const char* mode, Open open) {
    const Redirection redirection(AT_FDCWD, path);
    const bool writes = mode[0] != 'r' || mode[std::strcspn(mode, "+,")] == '+';
    if (writes && is_read_only(redirection.kind())) {
        open("");  // it fails, and freopen then closes its stream as after any failure
        errno = EACCES;
        return nullptr;
    }
    before_fopen(redirection.path(), mode);
    const bool is_counter = redirection.kind() == PathKind::counter || is_resolved_counter(path);
    FILE* stream = open(redirection.path());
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
    const auto open = [=](const char* actual) { return next.fopen(actual, mode); };
    if (may_be_rdma_path(path)) {
        return open_rdma_stream(path, mode, open);
    }
    before_fopen(path, mode);
    return open(path);
}
URXE_ALIAS(fopen64, fopen);

// Without a path, it opens the stream's own file again.
URXE_HOOK(FILE*, freopen, (const char* path, const char* mode, FILE* stream)) {
    const auto open = [=](const char* actual) { return next.freopen(actual, mode, stream); };
    if (may_be_rdma_path(path)) {
        return open_rdma_stream(path, mode, open);
    }
    std::array<char, 32> own{};
    if (path == nullptr) {
        std::snprintf(own.data(), own.size(), "/proc/self/fd/%d", ::fileno(stream));
    }
    before_fopen(path != nullptr ? path : own.data(), mode);
    return open(path);
}
URXE_ALIAS(freopen64, freopen);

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
