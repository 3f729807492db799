#include "net/engine/progress.h"

#include <algorithm>
#include <utility>

namespace urxe {

void Progress::on_look(Time now) {
    is_timing_ = now - std::exchange(last_look_, now) > longest_pause();
}

bool Progress::on_poll(Time now) {
    on_entry(now);
    timed_posts_ = 0;
    if (is_programs_turn() || now - present_since_ < pacing::time_to_take_over) {
        return false;
    }
    // A sleeper must leave the sockets and rings, where each packet would wake it.
    const bool was_asleep = is_asleep();
    set_state(State::standing_by);
    return was_asleep;
}

void Progress::on_entry(Time now) {
    if (now - last_seen_ > longest_pause()) {
        present_since_ = last_seen_ = now;
    } else {
        present_since_ = std::min(present_since_, now);
        on_return(now);
    }
    posts_ = 0;
}

// Posts that nobody has timed took some time too.
Duration Progress::longest_pause() const {
    return pacing::longest_pause +
           std::min(posts_, pacing::most_untimed_posts) * pacing::untimed_post;
}

void Progress::on_post(Time began, Time ended) {
    on_entry(began);
    on_return(ended);
    posts_to_skip_ = ended - began < pacing::short_post ? pacing::untimed_short_posts : 0;
}

void Progress::on_return(Time now) {
    if (now > last_seen_) {
        presence_.store(presence_.load(std::memory_order_relaxed) + (now - last_seen_),
                        std::memory_order_relaxed);
        last_seen_ = now;
    }
}

bool Progress::should_yield() {
    if (misses_ < pacing::polls_per_look) {
        return false;
    }
    spinning_since_ = std::min(spinning_since_, last_look_);
    return last_look_ - spinning_since_ >= patience_;
}

void Progress::on_yield(Time began, Time ended) {
    spinning_since_ = ended;
    if (ended - began < pacing::yield_to_nobody) {
        patience_ = pacing::patience_alone;
    } else if (ended - began < pacing::yield_to_a_poller) {
        patience_ = pacing::patience_beside_a_poller;
        on_return(ended);  // the thread would have had to share that core too
    } else {
        patience_ = pacing::patience_beside_a_worker;
    }
}

bool Progress::on_arm(bool is_habit) {
    present_since_ = never;
    on_hit();  // a program that is about to sleep need not yield
    if (state() != State::standing_by || is_program_waiting() ||
        (is_habit && last_event_ != never)) {
        return false;
    }
    take_charge();
    return true;
}

bool Progress::on_wait(Time now) {
    on_entry(now);
    is_prompt_ = last_event_ != never && now - last_event_ < pacing::longest_ack_hold;
    waiters_spin_.begin(now);
    is_program_waiting_.store(true, std::memory_order_relaxed);
    const bool was_asleep = is_asleep();
    set_state(State::standing_by);
    return was_asleep;
}

void Progress::on_program_asleep(Time deadline) {
    sleeps_until_.store(deadline, std::memory_order_relaxed);
    set_state(State::relieved);
}

bool Progress::on_wait_over(Time now, bool has_event) {
    on_return(now);
    waiters_spin_.end(now);
    is_program_waiting_.store(false, std::memory_order_relaxed);
    if (!has_event) {
        take_charge();
        return true;
    }
    last_event_ = now;
    answer_due_ = is_prompt_ ? now + pacing::longest_ack_hold : Time();
    return false;
}

bool Progress::on_leaving(const Leftovers& left) {
    const Time deadline =
        state() == State::napping ? left.links : std::min(left.links, left.timers);
    const bool is_pressing = left.is_pressing || (left.holds_acks && !is_timing_ack_hold());
    if (!is_asleep() || (!is_pressing && deadline >= sleeps_until_.load())) {
        return false;
    }
    set_state(state() == State::relieved ? State::standing_by : State::working);
    return true;
}

Time Progress::begin_sample(Time now) {
    sample_start_ = now;
    presence_at_sample_start_ = presence_.load(std::memory_order_relaxed);
    const Duration period = sample_period_;
    sample_period_ = std::min(period + pacing::sample_period_growth, pacing::longest_sample_period);
    return now + period;
}

bool Progress::was_program_absent(Time now) const {
    const Duration length = now - sample_start_;
    return length >= pacing::first_sample_period && !is_program_waiting() &&
           presence_.load(std::memory_order_relaxed) - presence_at_sample_start_ < length / 2;
}

void Progress::take_charge() {
    present_since_ = last_event_ = lent_at_ = never;
    set_state(State::working);
}

bool Progress::is_ack_hold_over(Time now, bool holds_acks) {
    acks_held_since_ = holds_acks ? std::min(acks_held_since_, now) : never;
    if (!holds_acks || now - acks_held_since_ < pacing::longest_ack_hold) {
        return false;
    }
    acks_held_since_ = never;
    return true;
}

bool Progress::after_round(Time now, bool has_worked) {
    sample_period_ = pacing::first_sample_period;
    if (has_worked) {
        last_activity_ = now;
        threads_spin_.end(now);
        threads_spin_.begin(now);
        return true;
    }
    // A held ACK waits for the program's answer, for which the program may need this core.
    if (acks_held_since_ != never) {
        threads_spin_.end(now);
    }
    return threads_spin_.goes_on(now);
}

bool Progress::should_lend_core(Time now) {
    if (loans_to_skip_ > 0) {
        --loans_to_skip_;
        return false;
    }
    lent_at_ = now;
    return true;
}

void Progress::on_getting_core_back(Time now) {
    if (lent_at_ != never) {
        const Duration delay = now - std::exchange(lent_at_, never) - pacing::longest_ack_hold;
        loans_to_skip_ = std::min(delay / pacing::gain_of_a_loan, pacing::most_loans_to_skip);
        threads_spin_.begin(now);
    }
}

Time Progress::fall_asleep(Time now, Time deadline) {
    const bool naps = now - last_activity_ < pacing::time_of_naps;
    Time until = std::min(deadline, naps ? now + pacing::nap : never);
    if (acks_held_since_ != never) {
        until = std::min(until, acks_held_since_ + pacing::longest_ack_hold);
    }
    sleeps_until_.store(until, std::memory_order_relaxed);
    set_state(naps ? State::napping : State::sleeping);
    return until;
}

void Progress::on_waking(Time now) {
    if (is_asleep() && !is_programs_turn()) {
        set_state(State::working);
    } else {
        last_activity_ = now;  // the program has woken it
    }
}

}  // namespace urxe
