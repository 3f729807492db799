// What a shard's own thread does.
#include "net/engine/driver.h"

#include <sched.h>

namespace urxe {

using std::chrono::steady_clock;

Status Driver::start() {
    URXE_TRY(sleeper_.start(links_->has_rings(), links_->has_sockets()));
    return thread_.start("urxe-progress", [this] { run(); });
}

void Driver::stop() {
    is_stopping_ = true;
    sleeper_.wake();
    sleeper_.rouse();
    thread_.join();
}

void Driver::abandon() {
    sleeper_.abandon();
    links_->close_descriptors();
}

void Driver::run() {
    for (std::uint32_t seen = sleeper_.rousings(); !is_stopping_; seen = sleeper_.rousings()) {
        if (is_driven_by_program()) {
            stand_by(seen);
        } else {
            work();
        }
    }
}

// It takes no lock and stays off the links, unless the program seems to have gone away.
void Driver::stand_by(std::uint32_t rousings) {
    sleeper_.rest_until(progress_.begin_sample(steady_clock::now()), rousings);
    if (const Time now = steady_clock::now(); progress_.has_program_overslept(now)) {
        sleeper_.wake();
    } else if (progress_.was_program_absent(now)) {
        const std::lock_guard guard(*this);
        // Again, since the program may have been in one long call.
        if (progress_.was_program_absent(steady_clock::now())) {
            progress_.take_charge();
        }
    }
}

void Driver::work() {
    give_way();
    std::unique_lock guard(*this);
    const Time now = steady_clock::now();
    const bool has_slept = std::exchange(has_slept_, false);
    if (has_slept) {
        progress_.on_waking(now);
    }
    progress_.on_getting_core_back(now);
    if (is_driven_by_program()) {
        return;
    }
    std::unique_lock sleeping(sleeper_.sleep_lock());
    if (has_slept) {
        links_->on_waking(sleeper_.descriptors());
    }
    std::optional<Time> deadline;
    is_postponing_ = true;
    or_fail([&] {
        if (!progress_.after_round(now, work_one_round(now))) {
            deadline = prepare_to_sleep();
        }
    });
    is_postponing_ = false;
    if (has_failed_) {
        sleeper_.prepare();
        deadline = never;
    } else if (deadline) {
        deadline = progress_.fall_asleep(now, *deadline);
    }
    const bool yields = !deadline && !postponed_.empty() && progress_.should_lend_core(now);
    guard.unlock();
    postponed_.wake_all();
    if (yields) {
        sleeping.unlock();
        sched_yield();
    } else if (deadline && !is_stopping_) {
        has_slept_ = true;
        sleep_until(*deadline);
    }
}

bool Driver::work_one_round(Time now) {
    shard_.timers().set_now(now);
    const auto review_held_acks = [&] {
        if (progress_.is_ack_hold_over(now, shard_.scheduler().has_held())) {
            shard_.scheduler().release_all();
        }
    };
    review_held_acks();
    const bool received = links_->poll();
    review_held_acks();
    shard_.timers().tick(now);
    // A completion event is postponed only while an ACK is held for the program's answer. Otherwise
    // it is raised before its ACK leaves, and before a poll can find its completion.
    if (!shard_.scheduler().has_held() || shard_.has_output()) {
        postponed_.wake_all();
        is_postponing_ = false;
    }
    return shard_.transmit() || received;
}

// Returns until when, or nothing if there is work after all.
std::optional<Time> Driver::prepare_to_sleep() {
    shard_.confirm_acks();
    sleeper_.prepare();
    sleeper_.listen_for_knocks();
    if (shard_.scheduler().has_ready() || !links_->prepare_to_sleep(sleeper_.descriptors())) {
        sleeper_.ignore_knocks();
        return std::nullopt;
    }
    sleeper_.descriptors().reserve(sleeper_.descriptors().size() + 1);  // for the doorbell
    return std::min(shard_.timers().next_deadline(), links_->deadline());
}

void Driver::sleep_until(Time deadline) {
    if (!sleeper_.sleep_until(deadline)) {
        deferred_.report_failure(closed_by_program);
        is_stopping_ = true;
    }
}

void Driver::give_way() const {
    if (const FutexLock& lock = current_lock(); lock.is_wanted()) {
        for (const Time give_up = steady_clock::now() + pacing::longest_giving_way;
             lock.is_wanted() && steady_clock::now() < give_up;) {
            sched_yield();
        }
    }
}

}  // namespace urxe
