#include "rxe/transport/resequencer.h"

#include "rxe/transport/congestion_window.h"

#include <algorithm>
#include <utility>

namespace urxe {
namespace {

// Less than the smallest window, so that a stream shows its losses without the timer.
constexpr std::uint64_t most_held = CongestionWindow::cost(3, 3 * std::uint64_t{4096});
constexpr Duration longest_hold = std::chrono::microseconds(250);

}  // namespace

void Resequencer::receive(const Burst& burst) {
    if (!client_.is_early(burst.header)) [[likely]] {
        client_.take(burst);
        release_those_in_turn();
    } else if (!hold(burst)) {
        release_all();
        client_.take(burst);
    }
}

bool Resequencer::hold(const Burst& burst) {
    std::uint64_t total = CongestionWindow::cost(burst.header.packets, burst.payload.size());
    for (const Held& held : held_) {
        total += CongestionWindow::cost(held.header.packets, held.data.size());
    }
    if (total > most_held) {
        return false;
    }
    try {
        held_.push_back({burst.header, std::vector<std::byte>(burst.payload.size())});
    } catch (const std::bad_alloc&) {
        return false;
    }
    Payload(burst.payload).copy_to(held_.back().data);
    if (held_.size() == 1) {
        is_timed_ = false;
        timers_.start(*this);
    }
    return true;
}

void Resequencer::release_those_in_turn() {
    for (auto next = held_.begin(); next != held_.end();) {
        if (client_.is_early(next->header)) {
            ++next;
            continue;
        }
        const Held due = std::move(*next);
        held_.erase(next);
        client_.take({due.header, Payload(due.data)});
        next = held_.begin();
    }
}

void Resequencer::release_all() {
    for (const Held& held : std::exchange(held_, {})) {
        client_.take({held.header, Payload(held.data)});
    }
}

Time Resequencer::expire(Time now) {
    if (!held_.empty() && !std::exchange(is_timed_, true)) {
        return now + longest_hold;
    }
    release_all();
    return never;
}

}  // namespace urxe
