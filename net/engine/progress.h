// Who drives a shard: the program, while it polls all the time, or else the shard's thread.
// This does no I/O and reads no clock.
#pragma once

#include "net/engine/pacing.h"

#include <atomic>

namespace urxe {

//                   polls for time_to_take_over
//   standing_by  <------------------------------  working  <------>  napping, sleeping
//                ------------------------------>
//                   arms a CQ, or is absent for half of a sample
//
// Calls need the shard's lock, unless they say otherwise.
class Progress {
public:
    enum class State : std::uint8_t { standing_by, working, napping, sleeping };

    // Needs no lock.
    [[nodiscard]] State state() const { return state_.load(std::memory_order_relaxed); }

    // For the program. A call that returns true asks for the thread to be woken.

    // Counts a poll, and says whether a look is due in it.
    bool count_poll() {
        ++misses_;
        return ++polls_ % pacing::polls_per_look == 0 || misses_ % pacing::polls_per_look == 0;
    }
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

    // It is about to sleep on a completion channel.
    [[nodiscard]] bool on_arm();

    // What it leaves behind when it lets go of the lock.
    struct Leftovers {
        bool is_pressing = false;  // something to send, now or when there is room
        Time timers = never;
        Time links = never;
    };
    [[nodiscard]] bool is_asleep() const { return state() >= State::napping; }
    [[nodiscard]] bool on_leaving(const Leftovers& left);

    // For the thread, standing by. These two need no lock.

    // Returns when the sample ends.
    Time begin_sample(Time now);
    [[nodiscard]] bool was_program_absent(Time now) const;
    void take_charge();

    // For the thread, in charge.

    [[nodiscard]] bool is_ack_hold_over(Time now, bool holds_acks);
    // Says whether to go on at once.
    [[nodiscard]] bool after_round(Time now, bool has_worked);
    // Returns until when.
    Time fall_asleep(Time now, Time deadline);
    void on_waking(Time now);

private:
    void set_state(State state) { state_.store(state, std::memory_order_relaxed); }
    void on_entry(Time now);

    std::atomic<State> state_ = State::working;
    std::atomic<Duration> presence_{};  // all the time that the program has spent polling

    std::uint32_t polls_ = 0;
    std::uint32_t misses_ = 0;
    std::uint32_t timed_posts_ = 0;
    std::uint32_t posts_to_skip_ = 0;
    bool is_timing_ = false;
    Time last_look_;
    Time last_seen_;
    Time present_since_ = never;
    Time spinning_since_ = never;
    Duration patience_{};

    Time sample_start_;
    Duration sample_period_ = pacing::first_sample_period;
    Duration presence_at_sample_start_{};

    Time last_work_;
    Time last_activity_;
    Time acks_held_since_ = never;
    Time sleeps_until_ = never;
    bool is_spinning_ = false;
    unsigned spins_to_skip_ = 0;
    unsigned futile_spins_ = 0;
};

}  // namespace urxe
