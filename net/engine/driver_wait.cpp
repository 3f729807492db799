// What a program's thread does while it waits for a completion event. It takes the place of the
// shard's thread, so a message wakes one thread and not two.
#include "net/engine/driver.h"

namespace urxe {

using std::chrono::steady_clock;

void Driver::note_arm(ArmHistory* channel) {
    const bool is_habit = channel != nullptr && channel->note(shard_.index(), channel == channel_);
    channel_ = channel;
    if (progress_.on_arm(is_habit)) {
        sleeper_.rouse();
    }
}

// Held ACKs leave first, since a program that waits has had its chance to answer. Only those of the
// messages that end the wait stay held.
bool Driver::wait_one_round(Time now, const std::atomic<bool>& is_over) {
    shard_.timers().set_now(now);
    shard_.scheduler().release_all();
    bool has_worked = shard_.has_output() && shard_.transmit();
    has_worked |= !is_over && links_->poll();
    if (!is_over) {
        shard_.timers().tick(now);
    }
    return shard_.transmit() || has_worked || is_over;
}

void Driver::wait(const ArmHistory& channel, const std::atomic<bool>& is_over) {
    Time now = steady_clock::now();
    if (&channel != channel_ || progress_.is_program_waiting() || has_failed_) {
        return;
    }
    if (progress_.on_wait(now)) {
        sleeper_.wake();
    }
    if (!sleeper_.sleep_lock().try_lock()) {
        unlock();
        sleeper_.sleep_lock().lock();
        lock();
    }
    const Time end = now + pacing::longest_wait;
    gatherer_.on_sent();
    for (; !is_over && !has_failed_ && !is_stopping_ && now < end; now = steady_clock::now()) {
        std::optional<Time> deadline;
        or_fail([&] {
            if (!wait_one_round(now, is_over) && !progress_.should_waiter_spin(now)) {
                deadline = prepare_to_sleep();
            }
        });
        if (deadline && !is_over) {
            progress_.on_program_asleep(std::min(*deadline, end));
            // To set an alarm costs microseconds, and the shard's thread looks every millisecond.
            const Time until = shard_.timers().is_next_urgent() ? *deadline : links_->deadline();
            unlock();
            sleep_until(until);
            lock();
            progress_.on_program_awake();
            links_->on_waking(sleeper_.descriptors());
        } else if (current_lock().is_wanted()) {
            unlock();
            give_way();
            lock();
        }
    }
    sleeper_.ignore_knocks();
    sleeper_.sleep_lock().unlock();
    if (progress_.on_wait_over(now, is_over)) {
        sleeper_.rouse();
    }
}

}  // namespace urxe
