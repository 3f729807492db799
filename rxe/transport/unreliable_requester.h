// The requester of a UC or UD QP: sends each packet once, and completes a request when it has left.
#pragma once

#include "rxe/transport/request.h"

#include <memory>

namespace urxe {

class UnreliableRequester final : public Sender {
public:
    explicit UnreliableRequester(Qp& qp)
        : Sender(qp.service() == Service::ud ? Role::datagram_sender : Role::requester), qp_(qp) {}

    void start(Psn first) { psn_ = first; }
    void stop() { given_ = packets_given_ = 0; }

    [[nodiscard]] bool is_sending() const { return given_ > 0 || packets_given_ > 0; }
    [[nodiscard]] Psn psn() const { return psn_; }

    Turn take_turn() override;
    bool on_flush() override;

private:
    enum class Step : std::uint8_t { done, no_room, wait };

    [[nodiscard]] std::uint32_t position() const { return qp_.send_queue().head() + given_; }
    [[nodiscard]] bool may_send() const {
        return qp_.state() == IBV_QPS_RTS || (qp_.state() == IBV_QPS_SQD && packets_given_ > 0);
    }
    [[nodiscard]] const SendWqe* next_request() const;
    [[nodiscard]] Path& path() const {
        return qp_.service() == Service::ud ? *datagram_path_ : qp_.path();
    }
    Step send_part(const SendWqe& wqe);
    Step send_datagram(const SendWqe& wqe);
    [[nodiscard]] bool aim_at(const DatagramAddress& address);

    Qp& qp_;
    Psn psn_;
    std::uint32_t given_ = 0;          // whole requests that the link has taken, and may still hold
    std::uint32_t packets_given_ = 0;  // of the request after those
    std::uint64_t spent_ = 0;          // in this turn

    std::shared_ptr<Path> datagram_path_;  // the last one used, which leads to these:
    Route route_;
    Block block_{};
    // Outlives the turn that gave it up, which may have come from its backlog.
    std::shared_ptr<Path> former_path_;
};

}  // namespace urxe
