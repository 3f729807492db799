// The one lock on a process's device.
#pragma once

#include "base/speed.h"

#include <atomic>
#include <chrono>
#include <cstdint>

// Null unless the program is built with the thread sanitizer.
extern "C" [[gnu::weak]] void __tsan_acquire(void* address);
extern "C" [[gnu::weak]] void __tsan_release(void* address);

namespace urxe {

// A bare futex: a message takes the lock four times, and a pthread mutex would add a tenth to its
// latency. Its holder must reach no cancellation point without a CancellationDeferred.
class EngineLock {
public:
    void lock() {
        if (!try_lock()) [[unlikely]] {
            wait_for_lock();
        }
    }
    bool try_lock() {
        State expected = State::free;
        const bool taken =
            state_.compare_exchange_strong(expected, State::held, std::memory_order_acquire);
        if (taken) [[likely]] {
            enter();
        }
        return taken;
    }
    void unlock() {
        if (__tsan_release != nullptr) [[unlikely]] {
            __tsan_release(&owner_);
        }
        owner_.store(nullptr, std::memory_order_relaxed);
        if (state_.exchange(State::free, std::memory_order_release) == State::wanted) [[unlikely]] {
            wake_waiter();
        }
    }

    // These two are for a Pause.
    bool try_lock_for(std::chrono::nanoseconds time);
    [[nodiscard]] bool is_held_by_this_thread() const {
        return owner_.load(std::memory_order_relaxed) == __builtin_thread_pointer();
    }

    // For hooks that can run anywhere: inside a verb, a signal handler or an allocator. Gives up if
    // this thread holds the lock, or if its holder seems to wait for this thread.
    bool lock_from_hook();

    // The lock is not fair, so a thread that locks in a loop calls this between its rounds.
    void give_way() const;

private:
    enum class State : std::uint32_t { free, held, wanted };

    // A program's thread sanitizer sees the order that the lock gives, as it would a mutex's.
    void enter() {
        owner_.store(__builtin_thread_pointer(), std::memory_order_relaxed);
        if (__tsan_acquire != nullptr) [[unlikely]] {
            __tsan_acquire(&owner_);
        }
    }
    URXE_APART void wait_for_lock();
    URXE_APART void wake_waiter();

    std::atomic<State> state_ = State::free;
    std::atomic<unsigned> waiters_ = 0;
    std::atomic<void*> owner_ = nullptr;
};

}  // namespace urxe
