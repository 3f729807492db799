// How the shim tells liburxe.so of calls that can take registered memory away.
#pragma once

#include "net/memory/watcher.h"

#include <atomic>
#include <cerrno>
#include <type_traits>

namespace urxe::preload {

// Null while the process has no pinned memory.
extern std::atomic<const MemoryWatcher*> memory_watcher;
extern std::atomic<bool> has_used_keys;

// Must come before the first pin.
void find_allocator();

// The end of the hook on `syscall`.
long watched_system_call(long number, const std::array<long, 6>& word);

// Returns `call()`, which does what the system call `number` does with these words, and fails with
// `failure`.
template <class Result, class Call, class... Words>
Result watched(Result failure, Call call, long number, Words... words) {
    const MemoryWatcher* watcher = memory_watcher.load(std::memory_order_acquire);
    if (watcher == nullptr) [[likely]] {
        return call();
    }
    const auto as_word = [](auto value) {
        if constexpr (std::is_pointer_v<decltype(value)>) {
            return reinterpret_cast<long>(value);
        } else {
            return static_cast<long>(value);
        }
    };
    Result result{};  // stays if the call is not needed
    auto make = [&] { return (result = call()) == failure ? -1L : as_word(result); };
    watcher->system_call({number,
                          {as_word(words)...},
                          [](void* context) { return (*static_cast<decltype(make)*>(context))(); },
                          &make});
    return result;
}

}  // namespace urxe::preload
