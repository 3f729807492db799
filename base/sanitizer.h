// Shows a thread sanitizer the order that urxe gives by means that it cannot see.
#pragma once

// Null unless the program is built with it.
extern "C" [[gnu::weak]] void __tsan_acquire(void* address);
extern "C" [[gnu::weak]] void __tsan_release(void* address);

namespace urxe::sanitizer {

inline bool watches_threads() {
    return __tsan_release != nullptr;
}

// All that a thread did before its `release` of a key comes before a later `acquire` of that key.
inline void release(void* key) {
    if (watches_threads()) [[unlikely]] {
        __tsan_release(key);
    }
}
inline void acquire(void* key) {
    if (watches_threads()) [[unlikely]] {
        __tsan_acquire(key);
    }
}

}  // namespace urxe::sanitizer
