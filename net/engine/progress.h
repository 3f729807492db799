// Who drives a shard: the program, while it polls all the time or waits for events, or else the
// shard's thread. This does no I/O and reads no clock.
#pragma once

#include "net/engine/pacing.h"
#include "net/engine/spin.h"

#include <atomic>

namespace urxe {

// The states are those of the shard's thread:
//
//   standing_by  The program drives, since it has polled for `time_to_take_over` or is in a wait.
//   relieved     The same, while the program sleeps in that wait.
//   working      The thread drives, since the program armed a CQ or was absent for half a sample.
//   napping      It has found nothing to do, and wakes after each `nap`.
//   sleeping     It has been idle for `time_of_naps`, and waits for a packet or a deadline.
//
// Calls need the shard's lock, unless they say otherwise.
class Progress {
public:
    enum class State : std::uint8_t { standing_by, working, napping, sleeping, relieved };

    // Needs no lock.
    [[nodiscard]] State state() const { return state_.load(std::memory_order_relaxed); }

    [[nodiscard]] bool is_programs_turn() const {
        const State now = state();
        return now == State::standing_by || now == State::relieved;
    }

    // For the program. A call that returns true asks for the thread to be woken.

    // Counts a poll, and says whether it is due to look at the clock.
    bool count_poll() {
        ++misses_;
        return ++polls_ % pacing::polls_per_look == 0 || misses_ % pacing::polls_per_look == 0 ||
               posts_ >= pacing::posts_per_look;
    }
    void count_post() { ++posts_; }
    // While polls are slow, each call is timed, to tell work inside them from absence.
    [[nodiscard]] bool is_timing() const { return is_timing_; }
    bool times_post() {
        if (posts_to_skip_ > 0) {
            --posts_to_skip_;
            return false;
        }
        return is_timing_ && timed_posts_++ < pacing::most_timed_posts;
    }

    void on_look(Time now);
    [[nodiscard]] bool on_poll(Time now);
    void on_post(Time began, Time ended);
    void on_return(Time now);
    // The poll has found a packet or a completion.
    void on_hit() {
        misses_ = 0;
        spinning_since_ = never;
    }

    // After a look, in a poll that has found nothing: whether to give the core away, so that more
    // pollers than cores all get on.
    [[nodiscard]] bool should_yield();
    void on_yield(Time began, Time ended);

    // The program is about to sleep on a completion channel. The thread takes over, unless the
    // program usually sleeps there and drove the shard itself in its last wait.
    [[nodiscard]] bool on_arm(bool is_habit = false);
    // Whether a poll that finds ACKs held should do nothing, so that they ride with the answer.
    [[nodiscard]] bool expects_answer() const {
        return misses_ <= pacing::empty_polls_before_an_answer &&
               (last_look_ < answer_due_ || lent_at_ != never || is_timing_ack_hold());
    }

    // It waits for an event, and drives meanwhile. One thread at a time can.
    [[nodiscard]] bool is_program_waiting() const {
        return is_program_waiting_.load(std::memory_order_relaxed);
    }
    [[nodiscard]] bool on_wait(Time now);
    [[nodiscard]] bool should_waiter_spin(Time now) { return waiters_spin_.goes_on(now); }
    void on_program_asleep(Time deadline);
    void on_program_awake() { set_state(State::standing_by); }
    [[nodiscard]] bool on_wait_over(Time now, bool has_event);

    // What it leaves behind when it lets go of the lock.
    struct Leftovers {
        bool is_pressing = false;  // something to send, now or when there is room
        bool holds_acks = false;
        Time timers = never;
        Time links = never;
    };
    // Whether the thread that watches the links sleeps. That is the one to wake for `on_leaving`.
    [[nodiscard]] bool is_asleep() const { return state() >= State::napping; }
    [[nodiscard]] bool on_leaving(const Leftovers& left);

    // For the thread, standing by. These three need no lock.

    // Returns when the sample ends.
    Time begin_sample(Time now);
    [[nodiscard]] bool was_program_absent(Time now) const;
    [[nodiscard]] bool has_program_overslept(Time now) const {
        return state() == State::relieved && now >= sleeps_until_.load(std::memory_order_relaxed);
    }
    void take_charge();

    // For the thread, in charge.

    [[nodiscard]] bool is_ack_hold_over(Time now, bool holds_acks);
    // Says whether to go on at once.
    [[nodiscard]] bool after_round(Time now, bool has_worked);
    // After a round that has raised an event, and holds an ACK for the answer. The program may be
    // woken on this very core, and gets it sooner by a yield than when the thread has gone to
    // sleep. But then nothing keeps the time for that ACK, so this is for prompt programs only.
    [[nodiscard]] bool should_lend_core(Time now);
    void on_getting_core_back(Time now);
    // Returns until when.
    Time fall_asleep(Time now, Time deadline);
    void on_waking(Time now);

private:
    void set_state(State state) { state_.store(state, std::memory_order_relaxed); }
    void on_entry(Time now);
    [[nodiscard]] Duration longest_pause() const;
    [[nodiscard]] bool is_timing_ack_hold() const {
        return is_asleep() && !is_programs_turn() && acks_held_since_ != never;
    }

    std::atomic<State> state_ = State::working;
    std::atomic<Duration> presence_{};  // all the time that the program has spent polling

    std::uint32_t polls_ = 0;
    std::uint32_t misses_ = 0;
    std::uint32_t posts_ = 0;  // since it was last seen
    std::uint32_t timed_posts_ = 0;
    std::uint32_t posts_to_skip_ = 0;
    bool is_timing_ = false;
    Time last_look_;
    Time last_seen_;
    Time present_since_ = never;
    Time spinning_since_ = never;
    Duration patience_{};

    std::atomic<bool> is_program_waiting_ = false;
    bool is_prompt_ = false;   // it came back soon after its last event
    Time last_event_ = never;  // that ended a wait, unless the thread has been in charge since
    Time answer_due_;
    Spin waiters_spin_;

    Time sample_start_;
    Duration sample_period_ = pacing::first_sample_period;
    Duration presence_at_sample_start_{};

    Time last_activity_;
    Time acks_held_since_ = never;
    std::atomic<Time> sleeps_until_ = never;
    Spin threads_spin_;
    Time lent_at_ = never;
    std::int64_t loans_to_skip_ = 0;
};

}  // namespace urxe
