#include "net/tap/tap.h"

#include "net/tap/capture_senders.h"

#include <algorithm>
#include <utility>

namespace urxe {
namespace {

// How much later than its neighbours a reordered packet leaves.
constexpr Duration reorder_lag = std::chrono::microseconds(100);

// In the traffic class: both bits say that there was congestion, and none that the sender would not
// react (RFC 3168).
constexpr std::uint8_t ecn_field = 3;

}  // namespace

void Tap::set_faults(const FaultSpec& spec) {
    dice_ = FaultDice(spec);
    has_faults_ = !spec.is_harmless();
}

bool Tap::has_room(const Path& path) const {
    const auto line = lines_.find(&path);
    if (line == lines_.end()) {
        return true;
    }
    const std::uint64_t rate = faults().rate;
    const bool refuses = line->second.is_full() ||
                         (rate != 0 && line->second.kept_bytes() >
                                           SlowLink(rate, *link_).bytes_per_sender(faults().delay));
    has_refused_ |= refuses;
    return !refuses;
}

bool Tap::is_holding(const Path& path) const {
    const auto line = lines_.find(&path);
    return line != lines_.end() && !line->second.empty();
}

bool Tap::is_holding() const {
    return !std::ranges::all_of(lines_, [](const auto& entry) { return entry.second.empty(); });
}

void Tap::send(Path& path, const Route& route, const Burst& burst) {
    if (stops(route, burst)) {
        return;
    }
    if ((!has_faults_ && !is_holding(path)) || !faults().applies_to(route.destination)) {
        pass_on(path, route, burst);
    } else if (DelayLine& line = lines_.try_emplace(&path, path).first->second; !line.is_full()) {
        send_with_faults(line, route, burst);
    } else {
        counters_.add(Counter::drop_link_full, burst.header.packets);
    }
}

bool Tap::stops(const Route& route, const Burst& burst) {
    const bool is_stopped = partitions_.stop(route, port_);
    counters_.add(Counter::fault_partitioned, is_stopped ? burst.header.packets : 0);
    return is_stopped;
}

Fate Tap::roll_and_count() {
    const Fate fate = dice_.roll();
    if (fate.lost) {
        counters_.add(Counter::fault_lost);
        return {.lost = true};
    }
    // It is dropped here, in place of the receiver: shared memory has no ICRC, and over IPv4 a
    // receiver would miss one in 65,536.
    if (fate.corrupted) {
        counters_.add(Counter::drop_icrc);
        return {.corrupted = true};
    }
    counters_.add(Counter::fault_duplicated, fate.duplicated ? 1 : 0);
    counters_.add(Counter::fault_reordered, fate.reordered ? 1 : 0);
    return fate;
}

void Tap::send_with_faults(DelayLine& line, const Route& route, const Burst& burst) {
    std::uint32_t done = 0;
    const auto send_up_to = [&](std::uint32_t end) {
        if (done < end) {
            send_in_order(line, route, burst.slice(done, end - done));
        }
    };
    for (std::uint32_t index = 0; index < burst.header.packets; ++index) {
        const Fate fate = roll_and_count();
        if (fate == Fate{}) {
            continue;
        }
        send_up_to(index);
        done = index + 1;
        const Burst packet = burst.slice(index, 1);
        if (fate.corrupted && capture_) {
            capture_->record(route, packet, Capture::Integrity::corrupted);
        } else if (fate.reordered) {
            keep(line, route, packet, Order::overtaken);
        } else if (!fate.lost && !fate.corrupted) {
            send_in_order(line, route, packet);
        }
        if (fate.duplicated) {
            send_in_order(line, route, packet);
        }
    }
    send_up_to(burst.header.packets);
}

void Tap::send_in_order(DelayLine& line, const Route& route, const Burst& burst) {
    if (faults().rate != 0) {
        const std::uint32_t packets = burst.header.packets;
        const auto step = SlowLink(faults().rate, *link_).packets_at_once(burst.header.mtu);
        for (std::uint32_t from = 0; from < packets; from += step) {
            keep(line, route, burst.slice(from, std::min(step, packets - from)), Order::kept);
        }
    } else if (!line.has_queue() && faults().delay == Duration() && line.path_has_room(burst)) {
        pass_on(line.path(), route, burst);
    } else {
        keep(line, route, burst, Order::kept);
    }
}

void Tap::keep(DelayLine& line, Route route, const Burst& burst, Order order) {
    Time sent = clock_();
    if (faults().rate != 0) {
        const std::uint32_t packets = burst.header.packets;
        const auto passage =
            SlowLink(faults().rate, *link_).enter(sent, packets, burst.payload.size());
        if (!passage) {
            counters_.add(Counter::fault_overflowed, packets);
            return;
        }
        if (passage->is_congested && (route.traffic_class & ecn_field) != 0 &&
            line.take_turn_to_mark(sent, SlowLink::wait_for_mark)) {
            route.traffic_class |= ecn_field;
            counters_.add(Counter::fault_marked, packets);
        }
        sent = passage->end;
    }
    if (order == Order::kept) {
        line.keep_in_order(route, burst, sent + faults().delay);
    } else {
        line.keep(route, burst, sent + faults().delay + reorder_lag);
    }
}

void Tap::pass_on(Path& path, const Route& route, const Burst& burst) {
    // Multicast goes to the broker, which records it.
    if (capture_ && !route.destination.is_multicast()) {
        capture_->record(route, burst);
    }
    path.send(route, burst);
}

void Tap::note_received(const Route& route, const Burst& burst) {
    if (capture_ && !port_.index_of(route.source) &&
        !is_announced_sender(capture_->file(), route.source)) {
        capture_->record(route, burst);
    }
}

void Tap::release(Time now) {
    const bool had_refused = std::exchange(has_refused_, false);
    has_made_room_ = false;
    for (auto& [key, line] : lines_) {
        Path& path = line.path();
        line.release(now, [&](const Route& route, const Burst& burst) {
            pass_on(path, route, burst);
            has_made_room_ = had_refused;
        });
    }
    std::erase_if(lines_, [this](const auto& entry) {
        return entry.second.empty() && (!has_faults_ || !entry.second.is_path_in_use());
    });
}

Time Tap::deadline() const {
    Time earliest = has_made_room_ ? Time{} : never;
    for (const auto& [path, line] : lines_) {
        earliest = std::min(earliest, line.deadline());
    }
    return earliest;
}

}  // namespace urxe
