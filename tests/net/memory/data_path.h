// A lock that stands for a data path.
#pragma once

#include "net/memory/pause.h"

#include <atomic>
#include <thread>

namespace urxe {

class DataPath {
public:
    void lock() {
        while (!try_lock()) {
            std::this_thread::yield();
        }
    }
    bool try_lock() {
        const void* nobody = nullptr;
        return holder_.compare_exchange_strong(nobody, __builtin_thread_pointer());
    }
    bool try_lock_for(std::chrono::nanoseconds time) {
        for (const auto end = std::chrono::steady_clock::now() + time; !try_lock();) {
            if (refuses_at_once || std::chrono::steady_clock::now() > end) {
                ++refusals;
                return false;
            }
            std::this_thread::yield();
        }
        return true;
    }
    void unlock() { holder_ = nullptr; }
    [[nodiscard]] const void* holder() const { return holder_; }
    [[nodiscard]] bool is_held_by_this_thread() const {
        return holder_ == __builtin_thread_pointer();
    }

    bool refuses_at_once = false;
    std::atomic<unsigned> refusals = 0;

private:
    std::atomic<const void*> holder_ = nullptr;
    Pause::Member member_{*this};
};

}  // namespace urxe
