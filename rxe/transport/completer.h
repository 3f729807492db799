// The completer of a reliable QP: matches responses with requests (IBA 9.7.6 to 9.7.8).
#pragma once

#include "rxe/transport/retry_timer.h"

namespace urxe {

class Completer {
public:
    Completer(Qp& qp, Flight& flight, Requester& requester, RetryTimer& timer)
        : qp_(qp), flight_(flight), requester_(requester), timer_(timer) {}

    void receive(const Burst& burst);
    void receive_carried_ack(Psn psn);
    // Whether the response has overtaken the answer to an earlier read or atomic, for which the QP
    // has not gone back yet.
    [[nodiscard]] bool is_early(const Header& header) const;

private:
    URXE_APART void on_unexpected(const Header& header, std::int64_t ahead);
    void on_acknowledge(const Header& header, std::int64_t ahead);
    URXE_APART void on_nak(Syndrome::Nak code);
    URXE_APART void on_answer(const Burst& burst, std::uint64_t packet);
    [[nodiscard]] Status check_answer(const SendWqe& wqe, const Burst& burst,
                                      const Part& part) const;
    [[nodiscard]] Status place_answer(const SendWqe& wqe, const Burst& burst,
                                      const Part& part) const;

    [[nodiscard]] std::uint64_t first_rd_atomic_before(std::uint64_t packet) const;
    [[nodiscard]] bool acknowledge_before(std::uint64_t packet);
    URXE_APART void on_missing_answer(std::uint64_t packet);
    void on_progress();
    URXE_APART void on_progress_after_silence();
    URXE_APART void go_back();
    [[nodiscard]] bool has_gone_back() const {
        return went_back_to_ == flight_.acked() && !flight_.is_stalled();
    }

    Qp& qp_;
    Flight& flight_;
    Requester& requester_;
    RetryTimer& timer_;
    // One loss shows in many responses, and is worth going back for once.
    std::optional<std::uint64_t> went_back_to_;
    std::uint64_t last_out_of_turn_ = 0;
};

}  // namespace urxe
