// The responder of a reliable QP: has each request executed once, and in order (IBA 9.7.4).
#pragma once

#include "rxe/transport/framing.h"
#include "rxe/transport/replies.h"
#include "rxe/transport/sequencing.h"

namespace urxe {

class Responder {
public:
    explicit Responder(Qp& qp) : qp_(qp), executor_(qp), replies_(qp, executor_) {}

    void start(Psn expected) { expected_ = expected; }
    // What is owed for requests that were executed is still sent.
    void stop();

    void receive(const Burst& burst);
    [[nodiscard]] bool receive_straight(const PlainPacket& packet);
    // Whether the request has overtaken another. Never for an XRC stand-in, which has no
    // `owed_ack`: it must execute each request at once, and report that to the broker.
    [[nodiscard]] bool is_early(const Header& header) const {
        return header.psn - expected_ > 0 && !has_sent_nak_ && qp_.owed_ack() != nullptr;
    }

    [[nodiscard]] Psn expected() const { return expected_; }
    [[nodiscard]] bool owes_replies() const { return !replies_.is_empty(); }
    Replies& replies() { return replies_; }

    // The responders of a shared XRC target, one in each process, take turns by these.
    [[nodiscard]] Sequencing sequencing() const {
        return {expected_, msn_, framing_.open(), has_sent_nak_, psns_since_message_};
    }
    void resume(const Sequencing& sequencing);

private:
    struct SavedAtomic {
        Psn psn;
        std::uint64_t original;
    };

    [[nodiscard]] URXE_APART bool make_room_to_answer(const Header& header);
    void on_expected(const Burst& burst);
    URXE_APART void on_duplicate(const Header& header);
    URXE_APART void on_gap(const Header& header);

    Outcome<> execute(const Burst& burst);
    Outcome<> execute_message(const Burst& burst);
    URXE_APART Outcome<Answer> execute_rd_atomic(const Burst& burst);
    URXE_COLD void on_refusal(const Refusal& refusal);
    [[nodiscard]] std::uint32_t packets_answering(const Header& header) const;

    Qp& qp_;
    Framing framing_;
    Executor executor_;
    Replies replies_;
    Psn expected_;
    std::uint32_t msn_ = 0;
    // The PSNs that reads and atomics have used since the last send or write.
    std::uint32_t psns_since_message_ = 0;
    bool has_sent_nak_ = false;  // for the expected PSN: all behind it is dropped in silence
    boost::circular_buffer<SavedAtomic> atomics_;
};

}  // namespace urxe
