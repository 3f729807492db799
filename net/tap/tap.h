// What a shard does to its traffic on all links: the faults that it injects, and its capture.
#pragma once

#include "net/tap/capture.h"
#include "net/tap/delay_line.h"
#include "net/tap/fault_dice.h"
#include "net/tap/partitions.h"
#include "net/tap/slow_link.h"
#include "rxe/counters.h"
#include "rxe/port.h"

#include <functional>
#include <map>

namespace urxe {

class Tap final : public PacketTap {
public:
    using Clock = std::function<Time()>;

    Tap(const Port& port, Counters& counters, Clock clock = std::chrono::steady_clock::now)
        : port_(port), counters_(counters), clock_(std::move(clock)) {}

    // Starts the decisions afresh from the seed.
    void set_faults(const FaultSpec& spec);
    [[nodiscard]] const FaultSpec& faults() const { return dice_.spec(); }
    void set_partitions(Partitions partitions) { partitions_ = std::move(partitions); }
    // In place of a link of its own, for `rate=`.
    void share_link(SlowLink::BusyUntil& busy_until) { link_ = &busy_until; }
    // Several taps can share one.
    void set_capture(std::shared_ptr<Capture> capture) { capture_ = std::move(capture); }
    // Whether packets must pass through it.
    [[nodiscard]] bool is_active() const {
        return has_faults_ || capture_ || !lines_.empty() || !partitions_.pairs.empty() ||
               has_made_room_;
    }

    [[nodiscard]] bool has_room(const Path& path) const override;
    void send(Path& path, const Route& route, const Burst& burst) override;
    [[nodiscard]] bool is_holding(const Path& path) const;
    [[nodiscard]] bool is_holding() const;
    bool stops(const Route& route, const Burst& burst) override;
    // What its sender records is left out.
    void note_received(const Route& route, const Burst& burst) override;

    // These hand delayed packets to their paths, which must then be flushed.
    void release_due() { release(clock_()); }
    void release_all() { release(never); }
    // When `release_due` next has work, or a sender that was refused should try again.
    [[nodiscard]] Time deadline() const;

    // The links are about to close.
    void discard() { lines_.clear(); }

private:
    enum class Order : bool { kept, overtaken };

    Fate roll_and_count();
    void send_with_faults(DelayLine& line, const Route& route, const Burst& burst);
    void send_in_order(DelayLine& line, const Route& route, const Burst& burst);
    void keep(DelayLine& line, Route route, const Burst& burst, Order order);
    void pass_on(Path& path, const Route& route, const Burst& burst);
    void release(Time now);

    const Port& port_;
    Counters& counters_;
    Clock clock_;
    FaultDice dice_;
    bool has_faults_ = false;
    mutable bool has_refused_ = false;  // since the last release
    bool has_made_room_ = false;        // in the last release, after a refusal
    Partitions partitions_;
    SlowLink::BusyUntil own_link_ = 0;
    SlowLink::BusyUntil* link_ = &own_link_;
    std::shared_ptr<Capture> capture_;
    std::map<const Path*, DelayLine> lines_;  // of the paths that faults have touched
};

}  // namespace urxe
