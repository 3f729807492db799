// What a reliable QP does when it is not answered: probes, timeouts and RNR waits (IBA 9.7.6).
#pragma once

#include "rxe/transport/requester.h"

#include <optional>

namespace urxe {

// After a few round trips of silence the oldest packet is sent again as a probe, and again at
// doubling intervals. Only the program's own ACK timeout spends its retries. It runs from the
// moment that a packet has left, and within one device it counts only if an `Inquiry` confirms it.
class RetryTimer final : public Timer {
public:
    RetryTimer(Qp& qp, Flight& flight, Requester& requester)
        : qp_(qp), flight_(flight), requester_(requester), inquiry_(qp) {}

    void on_sent();
    // Due before the probe is sent, since its answer can arrive within that call.
    void on_probe_leaving();
    // Packets were acknowledged, so the retries count from 0 again.
    void on_progress();
    URXE_APART void on_rnr_nak(std::uint8_t timer_code);
    void on_going_back();
    // A request was answered twice, so a probe was not needed and the round trip really is long.
    void on_duplicate_response() { accept_round_trip(); }
    // A response that fits no request shows which PSN the peer expects.
    void on_stray_response(Psn expected) { peer_expects_ = expected; }

    [[nodiscard]] bool is_waiting_for_receiver() const { return phase_ >= Phase::rnr_announced; }

    Time expire(Time now) override;
    [[nodiscard]] bool is_urgent() const override { return is_waiting_for_receiver(); }

private:
    enum class Phase : std::uint8_t { restart, running, rnr_announced, rnr_waiting };

    void time_round_trip(Time now);
    Time restart(Time now);
    Time on_silence(Time now);
    Time on_timeout(Time now);
    void accept_round_trip();
    [[nodiscard]] Time timeout_from(Time now) const;
    [[nodiscard]] Time next_deadline(Time now) const;

    Qp& qp_;
    Flight& flight_;
    Requester& requester_;
    Inquiry inquiry_;
    Phase phase_ = Phase::restart;
    std::uint8_t probes_ = 0;
    std::uint8_t retries_ = 0;
    std::uint8_t rnr_retries_ = 0;
    std::optional<Psn> peer_expects_;
    std::uint64_t path_position_ = 0;
    Time timeout_;
    Duration rnr_delay_{};
    Duration rnr_total_{};

    // A round trip is timed from a tick until all that was sent by then is acknowledged.
    Time timed_since_ = never;
    std::uint64_t timed_packet_ = 0;
    // A sample that spans a probe may have timed a loss, and would delay later probes. It counts
    // only if a duplicate response shows that nothing was lost.
    bool probed_while_timing_ = false;
    std::optional<Duration> doubtful_round_trip_;
};

}  // namespace urxe
