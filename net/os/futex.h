// Sleeping on a word of memory, which may be shared between processes. Neither call is a
// cancellation point, or changes errno.
#pragma once

#include "net/os/errno_kept.h"
#include "rxe/types.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <climits>

namespace urxe {

using FutexWord = std::atomic<std::uint32_t>;

enum class FutexScope : int { shared = 0, process = FUTEX_PRIVATE_FLAG };

// Returns at once unless the word is `expected`, and may return early.
inline void futex_wait(const FutexWord& word, std::uint32_t expected, FutexScope scope,
                       Time deadline = never) {
    using namespace std::chrono_literals;
    const ErrnoKept errno_kept;
    const Duration since_boot = std::max(deadline.time_since_epoch(), Duration());
    const timespec limit{since_boot / 1s, (since_boot % 1s).count()};
    ::syscall(SYS_futex, &word, FUTEX_WAIT_BITSET | static_cast<int>(scope), expected,
              deadline == never ? nullptr : &limit, nullptr, FUTEX_BITSET_MATCH_ANY);
}

inline void futex_wake(const FutexWord& word, FutexScope scope, int sleepers = INT_MAX) {
    const ErrnoKept errno_kept;
    ::syscall(SYS_futex, &word, FUTEX_WAKE | static_cast<int>(scope), sleepers);
}

}  // namespace urxe
