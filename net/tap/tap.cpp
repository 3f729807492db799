#include "net/tap/tap.h"

namespace urxe {
namespace {

// How much later than its neighbours a reordered packet leaves.
constexpr Duration reorder_lag = std::chrono::microseconds(100);

}  // namespace

void Tap::set_faults(const FaultSpec& spec) {
    dice_ = FaultDice(spec);
    has_faults_ = !spec.is_harmless();
}

bool Tap::has_room(const Path& path) const {
    const auto line = lines_.find(&path);
    return line == lines_.end() || !line->second.is_full();
}

bool Tap::is_holding(const Path& path) const {
    const auto line = lines_.find(&path);
    return line != lines_.end() && !line->second.empty();
}

bool Tap::is_holding() const {
    return !std::ranges::all_of(lines_, [](const auto& entry) { return entry.second.empty(); });
}

void Tap::send(Path& path, const Route& route, const Burst& burst) {
    if (route.destination.is_multicast()) {
        path.send(route, burst);  // to the broker, which records it
    } else if (!has_faults_ && !is_holding(path)) {
        pass_on(path, route, burst);
    } else if (DelayLine& line = lines_.try_emplace(&path, path).first->second; !line.is_full()) {
        send_with_faults(line, route, burst);
    } else {
        counters_.add(Counter::drop_link_full, burst.header.packets);
    }
}

Fate Tap::judge() {
    const Fate fate = dice_.roll();
    if (fate.lost) {
        counters_.add(Counter::fault_lost);
        return {.lost = true};
    }
    // It is dropped here, in the receiver's stead: shared memory has no ICRC, and over IPv4 a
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
        const Fate fate = judge();
        if (fate == Fate{}) {
            continue;
        }
        send_up_to(index);
        done = index + 1;
        const Burst packet = burst.slice(index, 1);
        if (fate.corrupted && capture_) {
            capture_->record(route, packet, Capture::Integrity::corrupted);
        } else if (fate.reordered) {
            line.keep(route, packet, clock_() + dice_.spec().delay + reorder_lag);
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
    const Duration delay = dice_.spec().delay;
    if (!line.has_queue() && delay == Duration() && line.path_has_room(burst)) {
        pass_on(line.path(), route, burst);
    } else {
        line.keep_in_order(route, burst, clock_() + delay);
    }
}

void Tap::pass_on(Path& path, const Route& route, const Burst& burst) {
    if (capture_) {
        capture_->record(route, burst);
    }
    path.send(route, burst);
}

void Tap::note_received(const Route& route, const Burst& burst) {
    if (capture_ && !port_.index_of(route.source)) {
        capture_->record(route, burst);
    }
}

void Tap::release(Time now) {
    for (auto& [key, line] : lines_) {
        Path& path = line.path();
        line.release(now,
                     [&](const Route& route, const Burst& burst) { pass_on(path, route, burst); });
    }
    std::erase_if(lines_, [this](const auto& entry) {
        return entry.second.empty() && (!has_faults_ || !entry.second.is_path_in_use());
    });
}

Time Tap::deadline() const {
    Time earliest = never;
    for (const auto& [path, line] : lines_) {
        earliest = std::min(earliest, line.deadline());
    }
    return earliest;
}

}  // namespace urxe
