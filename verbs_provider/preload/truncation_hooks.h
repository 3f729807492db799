// For the hooks on calls that open a file, and may empty it.
#pragma once

#include "verbs_provider/preload/memory_hooks.h"

#include <fcntl.h>
#include <sys/syscall.h>

namespace urxe::preload {

template <class Call>
int watched_open(int folder, const char* path, int flags, Call call) {
    return (flags & O_TRUNC) != 0 ? watched(-1, call, SYS_openat, folder, path, flags) : call();
}

// Empties the file, if `mode` asks for that and it has pinned pages. The data paths stand still
// meanwhile, which they must not while fopen waits for the allocator.
void before_fopen(const char* path, const char* mode);

}  // namespace urxe::preload
