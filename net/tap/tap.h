// What a process does to its traffic on all links: the faults that it injects, and its capture.
#pragma once

#include "net/tap/capture.h"
#include "net/tap/fault_dice.h"
#include "rxe/counters.h"
#include "rxe/port.h"

#include <functional>
#include <optional>

namespace urxe {

class Tap {
public:
    using Clock = std::function<Time()>;

    explicit Tap(Counters& counters, Clock clock = std::chrono::steady_clock::now)
        : counters_(counters), clock_(std::move(clock)) {}

    // Starts the decisions afresh from the seed.
    void set_faults(const FaultSpec& spec);
    void set_capture(std::optional<Capture> capture) { capture_ = std::move(capture); }
    void set_port(const Port& port) { port_ = port; }

    [[nodiscard]] bool has_faults() const { return has_faults_; }
    [[nodiscard]] bool is_capturing() const { return capture_.has_value(); }
    [[nodiscard]] bool is_active() const { return has_faults() || is_capturing(); }
    [[nodiscard]] Duration delay() const { return dice_.spec().delay; }
    [[nodiscard]] Time now() const { return clock_(); }

    // Decides about one outgoing packet, and counts the outcome.
    Fate judge();

    void note_no_room(const Burst& burst) {
        counters_.add(Counter::drop_link_full, burst.header.packets);
    }
    void note_sent(const Route& route, const Burst& burst,
                   Capture::Integrity integrity = Capture::Integrity::intact) {
        if (capture_) {
            capture_->record(route, burst, integrity);
        }
    }
    // What comes from this device is left out, since its sender records it.
    void note_received(const Route& route, const Burst& burst);

private:
    Counters& counters_;
    Clock clock_;
    FaultDice dice_;
    bool has_faults_ = false;
    std::optional<Capture> capture_;
    Port port_;
};

}  // namespace urxe
