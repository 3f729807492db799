// What a reliable responder owes its peer: answers in PSN order, then one ACK or NAK for the rest.
#pragma once

#include "rxe/transport/executor.h"

#include <boost/circular_buffer.hpp>

#include <optional>

namespace urxe {

// The response to a read, an atomic, an atomic write or a flush.
struct Answer {
    Operation operation = Operation::read_response;
    Psn psn;  // of its next packet
    Psn end;  // after its last
    std::uint32_t msn = 0;
    RemoteRange range;           // what is left to read
    std::uint64_t original = 0;  // of an atomic
    bool is_begun = false;
    bool is_replay = false;
};

class Replies final : public Sender {
public:
    Replies(Qp& qp, const Executor& executor)
        : Sender(Role::responder), qp_(qp), executor_(executor) {}

    // A send or a write has been carried out. Its ACK is owed even if the process ends now.
    void note_delivery(Psn psn, std::uint32_t msn) {
        if (OwedAck* owed = qp_.owed_ack()) [[likely]] {
            qp_.shard().note_ack(*owed, psn, msn);
        }
    }
    // `ends_message` lets the ACK wait for a request of this QP, if those tend to follow.
    void acknowledge(Psn psn, std::uint32_t msn, bool ends_message);
    // For a message without AckReq. A later message's ACK will cover it; if the connection ends
    // first, this one is sent then.
    void keep_final_ack(Psn psn, std::uint32_t msn);
    // The QP takes no more requests, so the ACKs that it has kept back must leave now.
    void stop_holding_acks();
    void nak(Psn psn, std::uint32_t msn, Syndrome syndrome);

    [[nodiscard]] bool has_answers() const { return !answers_.empty(); }
    [[nodiscard]] bool is_empty() const { return !has_answers() && !acknowledgement_; }
    [[nodiscard]] std::size_t unanswered() const { return answers_.size() - replays_; }
    // Each of the next two needs this first. Throws std::bad_alloc.
    URXE_APART void make_room();
    void answer(const Answer& answer);
    // Takes the place of an answer that is still to send any of the same packets.
    void replay(Answer answer);
    // Sends as many answers as the path takes now.
    URXE_APART void send_answers();
    void on_congestion();

    // The program has posted a send. A peer that spins on memory and polls only for its own
    // completion is still polling when data and ACK arrive together, and needs no thread woken.
    void ride_with_request() {
        is_in_conversation_ = true;
        qp_.shard().scheduler().release(*this);
    }

    // Hands an ACK that is due to a request, if there is one and the path can carry it there.
    [[nodiscard]] bool load_ack(Psn& acknowledged);

    Turn take_turn() override;
    void force_ack() override;

private:
    struct Acknowledgement {
        Psn psn;
        std::uint32_t msn;
        Syndrome syndrome;
    };

    // Once the QP or its process is gone, nobody can answer a retransmission, and a message that
    // was delivered would fail. So the last ACK is sent just before, if it was never asked for or
    // the path may have lost it.
    class FinalAck final : public Sender {
    public:
        explicit FinalAck(Replies& replies) : Sender(Role::responder), replies_(replies) {}

        void keep(const Acknowledgement& acknowledgement);
        Turn take_turn() override;

    private:
        Replies& replies_;
        Acknowledgement last_{};
    };

    [[nodiscard]] bool has_room(std::uint32_t bytes) const {
        return qp_.shard().has_room(qp_.path(), bytes);
    }
    [[nodiscard]] bool is_due() const { return qp_.path().pace().may_send(qp_.shard().timers()); }
    URXE_APART Turn take_turn_to_answer();
    [[nodiscard]] URXE_APART bool send_next_answer();
    URXE_COLD void fail_answer(const Refusal& refusal);
    void send(const Acknowledgement& acknowledgement);
    [[nodiscard]] Header header_for(Operation operation, Psn psn, std::uint32_t msn) const;

    Qp& qp_;
    const Executor& executor_;
    boost::circular_buffer<Answer> answers_;
    std::size_t replays_ = 0;
    Pace::Share share_;
    Psn answered_until_;  // after the last packet that an answer has sent
    std::optional<Acknowledgement> acknowledgement_;
    FinalAck final_ack_{*this};
    bool is_in_conversation_ = false;
};

}  // namespace urxe
