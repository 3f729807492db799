// Files that are cut short, perhaps while pages of them are registered. See open_hooks.cpp for
// open, openat, fopen and freopen.
#include "verbs_provider/preload/truncation_hooks.h"

#include "net/os/errno_kept.h"
#include "verbs_provider/preload/libc.h"

#include <array>
#include <climits>
#include <cstdio>
#include <cstring>

namespace urxe::preload {

void before_fopen(const char* path, const char* mode) {
    const MemoryWatcher* watcher = memory_watcher.load(std::memory_order_acquire);
    if (watcher != nullptr && mode[0] == 'w' && mode[std::strcspn(mode, "x,")] != 'x') {
        const ErrnoKept errno_kept;
        watcher->system_call(
            {.number = SYS_truncate,
             .words = {reinterpret_cast<long>(path)},
             .make = [](void* name) -> long { return next.truncate(static_cast<char*>(name), 0); },
             .context = const_cast<char*>(path),
             .is_optional = true});
    }
}

URXE_HOOK(int, truncate, (const char* path, off_t size)) {
    return watched(-1, [=] { return next.truncate(path, size); }, SYS_truncate, path, size);
}
URXE_ALIAS(truncate64, truncate);

URXE_HOOK(int, ftruncate, (int fd, off_t size)) {
    return watched(-1, [=] { return next.ftruncate(fd, size); }, SYS_ftruncate, fd, size);
}
URXE_ALIAS(ftruncate64, ftruncate);

URXE_HOOK(int, fallocate, (int fd, int mode, off_t offset, off_t length)) {
    const auto call = [=] { return next.fallocate(fd, mode, offset, length); };
    return watched(-1, call, SYS_fallocate, fd, mode, offset, length);
}
URXE_ALIAS(fallocate64, fallocate);

URXE_HOOK(int, creat, (const char* path, mode_t mode)) {
    return watched_open(AT_FDCWD, path, O_TRUNC, [=] { return next.creat(path, mode); });
}
URXE_ALIAS(creat64, creat);

URXE_HOOK(int, shm_open, (const char* name, int flags, mode_t mode)) {
    std::array<char, NAME_MAX + 16> path{};
    if ((flags & O_TRUNC) != 0) {
        std::snprintf(path.data(), path.size(), "/dev/shm/%s", name);
    }
    return watched_open(AT_FDCWD, path.data(), flags,
                        [=] { return next.shm_open(name, flags, mode); });
}

}  // namespace urxe::preload
