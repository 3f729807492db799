// What the program's threads, and control, do in a shard.
#include "net/engine/driver.h"

#include <sched.h>

namespace urxe {
namespace {

Time read_clock() {
    return std::chrono::steady_clock::now();
}

}  // namespace

Driver::Driver(std::unique_ptr<ShardLinks> links, FutexLock& lock, DeferredCalls& deferred)
    : lock_(&lock),
      links_(std::move(links)),
      shard_(links_->shard()),
      deferred_(deferred),
      sleeper_(links_->page()) {}

bool Driver::try_lock() {
    FutexLock& lock = current_lock();
    if (lock.is_wanted() || !lock.try_lock()) {
        return false;
    }
    if (&lock != &current_lock()) [[unlikely]] {
        lock.unlock();
        return false;
    }
    return true;
}

// The holder may be waiting for this very core. And if it is the shard's thread, it must learn that
// the program polls.
bool Driver::wait_if_often_refused() {
    if (++refusals_ % pacing::refusals_until_waiting != 0) {
        return false;
    }
    const Time began = read_clock();
    lock();
    if (progress_.on_poll(began)) {
        sleeper_.wake();
    }
    progress_.on_return(read_clock());
    return true;
}

std::size_t Driver::next_turn(std::size_t turns) {
    const std::size_t next = turn_.load(std::memory_order_relaxed) + 1;
    turn_.store(next < turns ? next : 0, std::memory_order_relaxed);
    return next < turns ? next : 0;
}

URXE_HOT void Driver::poll(const Cq& cq) {
    or_fail([&] {
        const bool has_looked = serve_poll(cq.empty());
        if (!cq.empty()) {
            progress_.on_hit();
        } else if (has_looked && progress_.should_yield()) {
            yield();
        }
    });
    review();
}

void Driver::help() {
    or_fail([&] { serve_poll(true); });
    review();
}

// Returns whether this poll was due to read the clock. Such a poll drives even without `drives`.
// Otherwise a program with a backlog of completions would keep the thread away, and receive
// nothing.
bool Driver::serve_poll(bool drives) {
    const bool is_look_due = progress_.count_poll();
    if (is_look_due || progress_.is_timing()) [[unlikely]] {
        note_poll(is_look_due);
    }
    const bool has_gathered = gatherer_.on_poll();
    if (drives || is_look_due) {
        if (drive()) {
            progress_.on_hit();
        }
    } else if (has_gathered) {
        shard_.transmit();
    }
    if (is_look_due) [[unlikely]] {
        tick();
    }
    if (progress_.is_timing()) [[unlikely]] {
        progress_.on_return(read_clock());
    }
    return is_look_due;
}

// An ACK that this holds back leaves with the program's next post, or in a later call here.
bool Driver::drive() {
    if (shard_.scheduler().has_held()) {
        if (progress_.expects_answer() && !shard_.has_output()) {
            return false;
        }
        shard_.scheduler().release_all();
    }
    bool moved = shard_.has_output() && shard_.transmit();
    if (links_->poll()) {
        moved = true;
        if (shard_.has_output()) {
            shard_.transmit();
        }
    }
    return moved;
}

void Driver::note_poll(bool is_look_due) {
    const Time now = read_clock();
    shard_.timers().set_now(now);
    if (is_look_due) {
        progress_.on_look(now);
    }
    if (progress_.on_poll(now)) {
        sleeper_.wake();
    }
}

void Driver::tick() {
    shard_.timers().tick(shard_.timers().now());
    shard_.transmit();
    shard_.confirm_acks();
}

// Drives once more after the yield, so that the poll does not report a stale "empty". A program
// that then sees its peer's disconnect would destroy the QP, and lose the completions that came
// meanwhile.
void Driver::yield() {
    review();
    unlock();
    const Time began = read_clock();
    sched_yield();
    const Time ended = read_clock();
    lock();
    progress_.on_yield(began, ended);
    if (!has_failed_ && drive()) {
        progress_.on_hit();
    }
}

void Driver::after_post(Qp& qp, std::uint32_t first) {
    note_use();
    progress_.count_post();
    is_gathering_ = gatherer_.may_wait(qp, first);
}

URXE_HOT void Driver::before_leaving() {
    // Gathered requests need no wake-up: the ACKs of those before them are on their way.
    if (std::exchange(is_gathering_, false)) {
        return;
    }
    if (shard_.is_unflushed() || shard_.scheduler().has_ready()) {
        gatherer_.on_sent();
        or_fail([&] {
            if (progress_.times_post()) [[unlikely]] {
                transmit_timed();
            } else {
                shard_.transmit();
            }
        });
    }
    review();
}

void Driver::transmit_timed() {
    const Time began = read_clock();
    shard_.transmit();
    progress_.on_post(began, read_clock());
}

void Driver::review_sleep() {
    const Scheduler& scheduler = shard_.scheduler();
    if (progress_.on_leaving({.is_pressing = scheduler.has_ready() || scheduler.has_waiting() ||
                                             links_->lacks_room(),
                              .holds_acks = scheduler.has_held(),
                              .timers = shard_.timers().next_deadline(),
                              .links = links_->deadline()})) {
        sleeper_.wake();
    }
}

void Driver::hand_over() {
    if (progress_.on_arm()) {
        sleeper_.rouse();
    }
}

// One `transmit` is bounded, and a thousand QPs may have an ACK to send.
void Driver::send_all() {
    constexpr unsigned most_rounds = 1024;
    shard_.scheduler().release_all();
    for (unsigned round = 0; round < most_rounds && shard_.has_output() && shard_.transmit();) {
        ++round;
    }
}

void Driver::catch_up() {
    or_fail([&] {
        links_->drain();
        send_all();
    });
    review();
}

void Driver::settle() {
    or_fail([&] {
        send_all();
        links_->drain();
        send_all();
        shard_.scheduler().unpark_all();
        send_all();
        shard_.scheduler().force_acks();
        links_->flush_delayed();
        shard_.confirm_acks();
    });
    review();
}

void Driver::transmit() {
    if (shard_.has_output()) {
        gatherer_.on_sent();
        or_fail([&] { shard_.transmit(); });
    }
    review();
}

void Driver::fail(std::string_view reason) noexcept {
    has_failed_ = true;
    deferred_.report_failure(reason);
}

}  // namespace urxe
