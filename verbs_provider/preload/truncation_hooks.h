// For the hooks on calls that open a file, and may empty it.
#pragma once

#include "verbs_provider/preload/memory_hooks.h"

#include <fcntl.h>
#include <sys/syscall.h>

#include <cstdio>

namespace urxe::preload {

template <class Call>
int watched_open(int folder, const char* path, int flags, Call call) {
    return (flags & O_TRUNC) != 0 ? watched(-1, call, SYS_openat, folder, path, flags) : call();
}

template <class Call>
FILE* watched_fopen(const char* path, const char* mode, Call call) {
    return mode[0] == 'w' ? watched<FILE*>(nullptr, call, SYS_truncate, path, 0) : call();
}

}  // namespace urxe::preload
