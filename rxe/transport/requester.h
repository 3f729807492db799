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

    // Stalls the flight, and sends its oldest packet again. The answer shows what was lost.
    void probe();
    // The packet after those that the last probe asked about.
    [[nodiscard]] std::uint64_t probe_end() const { return probe_end_; }

private:
    [[nodiscard]] SendWqe* next_request() const;
    [[nodiscard]] Part next_part(const SendWqe& wqe) const;
    URXE_APART void run_local(SendWqe& wqe);
    enum class Purpose : std::uint8_t { advance, probe };
    void send(const SendWqe& wqe, std::uint32_t position, const Part& part, Purpose purpose);

    Qp& qp_;
    Flight& flight_;
    RetryTimer& timer_;
    Replies& replies_;
    std::uint64_t probe_end_ = 0;
};

}  // namespace urxe
