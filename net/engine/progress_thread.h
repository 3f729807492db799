// Keeps the device moving while the program does not: RDMA into a passive process must work.
#pragma once

#include "net/engine/core.h"
#include "net/engine/engine_lock.h"

#include <mutex>
#include <thread>

namespace urxe {

// While the program polls, the thread stands by: it takes no lock, stays off the data descriptors,
// and only samples a counter. When the counter stalls, or a CQ is armed, it takes charge.
class ProgressThread {
public:
    // The thread has all signals blocked.
    static Result<std::unique_ptr<ProgressThread>> start(Core& core, EngineLock& lock);

    ProgressThread(const ProgressThread&) = delete;
    ProgressThread& operator=(const ProgressThread&) = delete;
    ~ProgressThread();

    // The program found a CQ empty. Needs no lock: a count that two threads spoil still changes.
    void note_poll() {
        polls_.store(polls_.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
    }
    // Whether a poller should read the clock, which it need not do in every poll.
    bool take_tick() {
        constexpr std::uint64_t most_polls_between_ticks = 256;
        const bool due = tick_is_due_.load(std::memory_order_relaxed) ||
                         polls_.load(std::memory_order_relaxed) % most_polls_between_ticks == 0;
        if (due) {
            tick_is_due_.store(false, std::memory_order_relaxed);
        }
        return due;
    }

    // These are called under the lock.

    // The program is about to sleep on a completion channel.
    void take_charge();
    // Wakes the thread if the program has left it work that it would sleep through.
    void review() {
        if (state_.load(std::memory_order_relaxed) >= State::napping) [[unlikely]] {
            review_sleep();
        }
    }

    // In a forked child, where the thread does not exist.
    void abandon() { doorbell_.reset(); }

private:
    enum class State : std::uint8_t { awake, standing_by, napping, sleeping };

    ProgressThread(Core& core, EngineLock& lock, Fd doorbell);

    void run();
    [[nodiscard]] bool program_is_polling() const;
    void stand_by();
    void be_in_charge();
    bool work(Time now);
    bool keeps_spinning(Time now);
    void sleep(std::unique_lock<EngineLock>& lock, Time now);
    void wait(Duration timeout);
    URXE_APART void review_sleep();
    void wake();

    Core& core_;
    EngineLock& lock_;
    Fd doorbell_;
    std::atomic<State> state_ = State::awake;
    std::atomic<bool> stopping_ = false;
    std::atomic<bool> tick_is_due_ = false;
    std::atomic<std::uint64_t> polls_ = 0;
    std::atomic<std::uint64_t> polls_when_armed_ = 0;
    std::atomic<std::uint64_t> polls_seen_ = 0;
    Time sleeps_until_ = never;  // guarded by the lock

    // The thread's own.
    std::vector<pollfd> descriptors_;
    int events_ = -1;
    std::int64_t samples_in_a_row_ = 0;
    bool has_events_ = true;
    Time last_look_for_events_;
    Time last_work_;
    Time last_activity_;
    Time acks_held_since_ = never;
    bool is_spinning_ = false;
    unsigned spins_to_skip_ = 0;
    unsigned futile_spins_ = 0;

    std::thread thread_;
};

}  // namespace urxe
