// ibv_query_pkey reads a file, and no provider can answer in its place. Where that file cannot be
// opened, for lack of a descriptor or after a chroot, this stands for it.
#pragma once

#include <sys/types.h>

#include <algorithm>
#include <climits>
#include <cstring>
#include <string_view>

namespace urxe::preload::pkey_file {

// A number that the kernel never gives out. Only the thread that opened it can read it.
inline constexpr int descriptor = INT_MAX;

[[gnu::tls_model("initial-exec")]] inline constinit thread_local std::string_view unread;

inline int open() {
    unread = "0xffff\n";
    return descriptor;
}

inline ssize_t read(void* buffer, std::size_t size) {
    size = std::min(size, unread.size());
    std::memcpy(buffer, unread.data(), size);
    unread.remove_prefix(size);
    return static_cast<ssize_t>(size);
}

}  // namespace urxe::preload::pkey_file
