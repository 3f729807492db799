// The requester of a reliable QP: turns its send queue into bursts (IBA 9.7).
#pragma once

#include "rxe/transport/flight.h"

namespace urxe {

class Replies;
class RetryTimer;

class Requester final : public Sender {
public:
    Requester(Qp& qp, Flight& flight, RetryTimer& timer, Replies& replies)
        : Sender(Role::requester), qp_(qp), flight_(flight), timer_(timer), replies_(replies) {}

    Turn take_turn() override;
    // Sends the plain request that was just posted, unless it has to wait for a turn.
    [[nodiscard]] bool send_at_once(const SendWqe& wqe);

    // Has the oldest packet sent again, before anything else. The answer shows what was lost, or
    // that the peer now has a receive.
    enum class Probe : std::uint8_t { none, after_silence, after_rnr };
    void probe(Probe kind);
    void cancel_probe() { probe_ = Probe::none; }
    [[nodiscard]] bool has_probe_waiting() const { return probe_ != Probe::none; }
    // The packet after those that the last probe asked about.
    [[nodiscard]] std::uint64_t probe_end() const { return probe_end_; }

private:
    [[nodiscard]] SendWqe* next_request() const;
    [[nodiscard]] Part next_part(const SendWqe& wqe) const;
    [[nodiscard]] bool send_straight(const SendWqe& wqe);
    // Adds what it sends to `spent`. Null, or else where to wait.
    [[nodiscard]] URXE_APART Backlog* send_next_part(SendWqe& wqe, std::uint64_t& spent);
    URXE_APART Turn send_probe();
    URXE_APART void run_local(SendWqe& wqe);
    [[nodiscard]] bool build(const SendWqe& wqe, std::uint32_t position, const Part& part,
                             Gather& gather, Burst& burst);
    [[nodiscard]] bool can_share_next_ack(const SendWqe& wqe, std::uint64_t spent) const;

    Qp& qp_;
    Flight& flight_;
    RetryTimer& timer_;
    Replies& replies_;
    Probe probe_ = Probe::none;
    std::uint64_t probe_end_ = 0;
    std::uint64_t unasked_ = 0;  // the cost of what was sent since it last asked for an ACK
};

}  // namespace urxe
