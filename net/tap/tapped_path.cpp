#include "net/tap/tapped_path.h"

namespace urxe {
namespace {

using namespace std::chrono_literals;

// How much later than its neighbours a reordered packet leaves.
constexpr Duration reorder_lag = 100us;
constexpr std::size_t max_kept_bytes = std::size_t{16} << 20;

}  // namespace

TappedPath::TappedPath(std::shared_ptr<Path> inner, Tap& tap, List& waiting)
    : Path(inner->window().medium()), inner_(std::move(inner)), tap_(tap), waiting_(waiting) {}

bool TappedPath::has_room(std::uint32_t bytes) {
    return kept_bytes_ < max_kept_bytes && inner_->has_room(bytes);
}

bool TappedPath::has_room_for_datagram(std::uint32_t bytes) {
    return kept_bytes_ < max_kept_bytes && inner_->has_room_for_datagram(bytes);
}

bool TappedPath::inner_has_room(const Burst& burst) {
    return burst.header.service == Service::ud ? inner_->has_room_for_datagram(burst.payload.size())
                                               : inner_->has_room(burst.payload.size());
}

// Faults make any link lossy, so that the window shrinks and a lost tail is probed soon.
void TappedPath::follow_medium() {
    const Medium medium = tap_.has_faults() ? Medium::lossy : inner_->window().medium();
    if (window().medium() != medium) {
        window().set_medium(medium);
    }
    if (tap_.has_faults()) {
        window().note_losing();
    }
}

void TappedPath::send(const Route& route, const Burst& burst) {
    if (is_bypassed()) [[likely]] {
        inner_->send(route, burst);
    } else {
        send_through_tap(route, burst);
    }
}

void TappedPath::send_through_tap(const Route& route, const Burst& burst) {
    follow_medium();
    is_affected_ = tap_.has_faults() || !kept_.empty();
    if (!is_affected_) {
        pass_on(route, burst);
    } else if (kept_bytes_ < max_kept_bytes && inner_has_room(burst)) {
        send_with_faults(route, burst);
    } else {
        tap_.note_no_room(burst);
    }
}

void TappedPath::send_with_faults(const Route& route, const Burst& burst) {
    std::uint32_t done = 0;
    const auto send_up_to = [&](std::uint32_t end) {
        if (done < end) {
            send_in_order(route, burst.slice(done, end - done));
        }
    };
    for (std::uint32_t index = 0; index < burst.header.packets; ++index) {
        const Fate fate = tap_.judge();
        if (fate == Fate{}) {
            continue;
        }
        send_up_to(index);
        done = index + 1;
        const Burst packet = burst.slice(index, 1);
        if (fate.corrupted) {
            tap_.note_sent(route, packet, Capture::Integrity::corrupted);
        } else if (fate.reordered) {
            keep(route, packet, tap_.now() + tap_.delay() + reorder_lag);
        } else if (!fate.lost) {
            send_in_order(route, packet);
        }
        if (fate.duplicated) {
            send_in_order(route, packet);
        }
    }
    send_up_to(burst.header.packets);
}

void TappedPath::send_in_order(const Route& route, const Burst& burst) {
    const bool must_follow = !kept_.empty() && kept_.begin()->first <= last_in_order_;
    if (!must_follow && tap_.delay() == 0ns && inner_has_room(burst)) {
        pass_on(route, burst);
        return;
    }
    const Time due = tap_.now() + tap_.delay();
    last_in_order_ = must_follow ? std::max(last_in_order_, due) : due;
    keep(route, burst, last_in_order_);
}

void TappedPath::keep(const Route& route, const Burst& burst, Time due) {
    if (kept_.empty()) {
        waiting_.push_back(shared_from_this());
    }
    Kept kept{route, burst.header, std::vector<std::byte>(burst.payload.size())};
    Payload(burst.payload).copy_to(kept.payload);
    kept_bytes_ += sizeof kept + kept.payload.size();
    kept_.emplace(due, std::move(kept));
}

void TappedPath::pass_on(const Route& route, const Burst& burst) {
    tap_.note_sent(route, burst);
    inner_->send(route, burst);
}

bool TappedPath::release(Time now) {
    lacks_room_ = false;
    while (!kept_.empty() && kept_.begin()->first <= now) {
        // An answer that is sent inside `pass_on` may be kept ahead of this one.
        const auto entry = kept_.begin();
        const Kept& kept = entry->second;
        const Burst burst{kept.header, Payload(kept.payload)};
        if (!inner_->is_broken() && !inner_has_room(burst)) {
            lacks_room_ = true;
            break;
        }
        pass_on(kept.route, burst);
        kept_bytes_ -= sizeof kept + kept.payload.size();
        kept_.erase(entry);
    }
    return kept_.empty();
}

Time TappedPath::deadline() const {
    return kept_.empty() || lacks_room_ ? never : kept_.begin()->first;
}

}  // namespace urxe
