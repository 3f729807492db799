#include "rxe/transport/scheduler.h"

#include <algorithm>

namespace urxe {
namespace {

// Bounds how long one call holds the shard's lock: about 2 MiB of copying.
constexpr unsigned turns_per_run = 32;

}  // namespace

void Scheduler::hold(Sender& sender) {
    if (!sender.is_linked()) {
        sender.held_ = true;
        held_.push_back(sender);
    }
}

void Scheduler::force_acks() {
    for (Backlog& backlog : congested_) {
        for (Sender& sender : backlog.line(Sender::Role::responder)) {
            sender.force_ack();
        }
    }
}

void Scheduler::links_flushed() {
    if (awaiting_flush_.empty()) [[likely]] {
        return;
    }
    List<Sender> waiting;
    waiting.swap(awaiting_flush_);
    while (!waiting.empty()) {
        Sender& sender = waiting.front();
        waiting.pop_front();
        if (!sender.on_flush()) {
            await_flush(sender);
        }
    }
}

bool Scheduler::run() {
    // Those that have waited go first, so a newcomer cannot take the room that they waited for.
    const bool served = !congested_.empty() && serve_congested();
    turns_left_ = turns_per_run;
    while (!ready_.empty() && turns_left_ > 0) {
        Sender& sender = ready_.front();
        ready_.pop_front();
        requeue(sender, sender.take_turn());
    }
    return served || turns_left_ < turns_per_run;
}

bool Scheduler::serve_congested() {
    turns_left_ = turns_per_run;
    for (auto next = congested_.begin(); next != congested_.end();) {
        Backlog& backlog = *next;
        for (List<Sender>& line : backlog.lines_) {
            serve(line, backlog);
        }
        ++next;
        if (std::ranges::all_of(backlog.lines_, [](const auto& line) { return line.empty(); })) {
            backlog.unlink();
        }
    }
    return turns_left_ < turns_per_run;
}

void Scheduler::serve(List<Sender>& line, const Backlog& backlog) {
    while (!line.empty()) {
        Sender& sender = line.front();
        line.pop_front();
        if (turns_left_ == 0) {
            ready_.push_back(sender);  // which also says that there is work left
            return;
        }
        const Sender::Turn turn = sender.take_turn();
        if (turn.blocked_at == &backlog) {
            sender.unlink();
            line.push_front(sender);
            return;
        }
        requeue(sender, turn);
    }
}

void Scheduler::requeue(Sender& sender, Sender::Turn turn) {
    if (Backlog* backlog = turn.blocked_at) {
        sender.unlink();
        backlog->line(sender.role_).push_back(sender);
        if (!backlog->is_linked()) {
            congested_.push_back(*backlog);
        }
        return;
    }
    --turns_left_;
    if (turn.has_more) {
        wake(sender);
    }
}

}  // namespace urxe
