#include "net/tap/delay_line.h"

namespace urxe {
namespace {

constexpr std::size_t max_kept_bytes = std::size_t{16} << 20;

void set_medium(CongestionWindow& window, Medium medium) {
    if (window.medium() != medium) {
        window.set_medium(medium);
    }
}

}  // namespace

DelayLine::DelayLine(Path& path) : path_(path.shared_from_this()) {
    set_medium(path.window(), Medium::lossy);
    path.window().note_losing();
}

DelayLine::~DelayLine() {
    set_medium(path_->window(), path_->medium());
}

bool DelayLine::path_has_room(const Burst& burst) const {
    return burst.header.service == Service::ud ? path_->has_room_for_datagram(burst.payload.size())
                                               : path_->has_room(burst.payload.size());
}

bool DelayLine::is_full() const {
    return kept_bytes_ >= max_kept_bytes;
}

void DelayLine::keep_in_order(const Route& route, const Burst& burst, Time due) {
    last_in_order_ = has_queue() ? std::max(last_in_order_, due) : due;
    keep(route, burst, last_in_order_);
}

void DelayLine::keep(const Route& route, const Burst& burst, Time due) {
    Kept kept{route, burst.header, std::vector<std::byte>(burst.payload.size())};
    Payload(burst.payload).copy_to(kept.payload);
    kept_bytes_ += sizeof kept + kept.payload.size();
    kept_.emplace(due, std::move(kept));
}

bool DelayLine::take_turn_to_mark(Time now, Duration interval) {
    if (now < next_mark_) {
        return false;
    }
    next_mark_ = now + interval;
    return true;
}

void DelayLine::release(Time now, const std::function<void(const Route&, const Burst&)>& pass_on) {
    lacks_room_ = false;
    while (!empty() && kept_.begin()->first <= now) {
        // An answer that is sent inside `pass_on` may be kept ahead of this one.
        const auto entry = kept_.begin();
        Kept& kept = entry->second;
        Burst burst{kept.header, Payload(kept.payload)};
        if (kept.header.packets > 1) {
            const std::uint32_t left = kept.header.packets - kept.packets_released;
            burst = burst.slice(kept.packets_released,
                                std::min(left, path_->burst_limit() / kept.header.mtu));
        }
        if (!path_has_room(burst)) {
            lacks_room_ = true;
            break;
        }
        pass_on(kept.route, burst);
        if ((kept.packets_released += burst.header.packets) == kept.header.packets) {
            kept_bytes_ -= sizeof kept + kept.payload.size();
            kept_.erase(entry);
        }
    }
}

Time DelayLine::deadline() const {
    return empty() || lacks_room_ ? never : kept_.begin()->first;
}

}  // namespace urxe
