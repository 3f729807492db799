// The one lock on a process's device.
#pragma once

#include <pthread.h>

#include <atomic>
#include <mutex>

namespace urxe {

// A pthread mutex underneath, so that a program's thread sanitizer sees the order that it gives.
class EngineLock {
public:
    void lock() {
        if (!mutex_.try_lock()) [[unlikely]] {
            ++waiters_;
            mutex_.lock();
            --waiters_;
        }
        enter();
    }
    bool try_lock() {
        const bool taken = mutex_.try_lock();
        if (taken) {
            enter();
        }
        return taken;
    }
    void unlock() {
        const int cancel_state = cancel_state_;
        owner_.store({}, std::memory_order_relaxed);
        mutex_.unlock();
        pthread_setcancelstate(cancel_state, nullptr);
    }

    // For hooks that can run anywhere: inside a verb, a signal handler or an allocator. Gives up if
    // this thread holds the lock, or if its holder seems to wait for this thread.
    bool lock_from_hook();

    // A mutex is not fair, so a thread that locks in a loop calls this between its rounds.
    void give_way() const;

private:
    // On hardware no verb is a cancellation point, and here they make system calls that are.
    void enter() {
        owner_.store(pthread_self(), std::memory_order_relaxed);
        pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state_);
    }

    std::mutex mutex_;
    std::atomic<pthread_t> owner_{};
    std::atomic<unsigned> waiters_ = 0;
    int cancel_state_ = 0;
};

}  // namespace urxe
