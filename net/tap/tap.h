// What a shard does to its traffic on all links: the faults that it injects, and its capture.
#pragma once

#include "net/tap/capture.h"
#include "net/tap/delay_line.h"
#include "net/tap/fault_dice.h"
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
    // Several taps can share one.
    void set_capture(std::shared_ptr<Capture> capture) { capture_ = std::move(capture); }
    // Whether packets must pass through it.
    [[nodiscard]] bool is_active() const { return has_faults_ || capture_ || !lines_.empty(); }

    [[nodiscard]] bool has_room(const Path& path) const override;
    void send(Path& path, const Route& route, const Burst& burst) override;
    [[nodiscard]] bool is_holding(const Path& path) const;
    [[nodiscard]] bool is_holding() const;
    // What comes from this device is left out, since its sender records it.
    void note_received(const Route& route, const Burst& burst) override;

    // These hand delayed packets to their paths, which must then be flushed.
    void release_due() { release(clock_()); }
    void release_all() { release(never); }
    // When `release_due` next has work.
    [[nodiscard]] Time deadline() const;

    // The links are about to close.
    void discard() { lines_.clear(); }

private:
    Fate judge();
    void send_with_faults(DelayLine& line, const Route& route, const Burst& burst);
    void send_in_order(DelayLine& line, const Route& route, const Burst& burst);
    void pass_on(Path& path, const Route& route, const Burst& burst);
    void release(Time now);

    const Port& port_;
    Counters& counters_;
    Clock clock_;
    FaultDice dice_;
    bool has_faults_ = false;
    std::shared_ptr<Capture> capture_;
    std::map<const Path*, DelayLine> lines_;  // of the paths that faults have touched
};

}  // namespace urxe
