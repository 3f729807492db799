// The lock of the data path.
#pragma once

#include "base/sanitizer.h"
#include "base/speed.h"
#include "net/os/futex.h"
#include "net/os/this_thread.h"

namespace urxe {

// A bare futex: a message takes the lock four times, and a pthread mutex would add a tenth to its
// latency. Its holder must reach no cancellation point without a CancellationDeferred.
class FutexLock {
public:
    void lock() {
        if (!try_lock()) [[unlikely]] {
            wait_for_lock(never);
        }
    }
    bool try_lock() {
        std::uint32_t expected = free;
        const bool taken =
            state_.compare_exchange_strong(expected, held, std::memory_order_acquire);
        if (taken) [[likely]] {
            enter();
        }
        return taken;
    }
    bool try_lock_for(Duration time);
    void unlock() {
        sanitizer::release(&owner_);
        owner_.store(nullptr, std::memory_order_relaxed);
        if (state_.exchange(free, std::memory_order_release) == has_sleepers) [[unlikely]] {
            wake_sleeper();
        }
    }

    // For hooks inside a verb or a signal handler: the holder's `this_thread`, or null.
    [[nodiscard]] const void* holder() const { return owner_.load(std::memory_order_relaxed); }
    [[nodiscard]] bool is_held_by_this_thread() const { return holder() == this_thread(); }

    // The lock is not fair, so a thread that takes it in a loop lets others go first.
    [[nodiscard]] bool is_wanted() const { return waiters_.load(std::memory_order_relaxed) > 0; }

private:
    enum State : std::uint8_t { free, held, has_sleepers };

    // A program's thread sanitizer sees the order that the lock gives, as it would a mutex's.
    void enter() {
        owner_.store(this_thread(), std::memory_order_relaxed);
        sanitizer::acquire(&owner_);
    }
    URXE_APART bool wait_for_lock(Time deadline);
    URXE_APART void wake_sleeper();

    FutexWord state_ = free;
    std::atomic<unsigned> waiters_ = 0;
    std::atomic<const void*> owner_ = nullptr;
};

}  // namespace urxe
