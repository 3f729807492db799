#include "rxe/transport/replies.h"

#include "rxe/transport/request.h"

#include <algorithm>

namespace urxe {

void Replies::acknowledge(Psn psn, std::uint32_t msn, bool ends_message) {
    // A waiting NAK for a later packet says the same, and more.
    if (acknowledgement_ && acknowledgement_->psn - psn > 0) [[unlikely]] {
        return;
    }
    const bool may_wait =
        std::exchange(is_in_conversation_, false) && ends_message && !acknowledgement_;
    acknowledgement_ = {psn, msn, Syndrome::ack()};
    if (may_wait) {
        qp_.shard().scheduler().hold(*this);
    } else {
        qp_.shard().scheduler().wake(*this);
    }
}

void Replies::keep_final_ack(Psn psn, std::uint32_t msn) {
    if (acknowledgement_) {
        acknowledge(psn, msn, false);
    } else if (qp_.owed_ack() != nullptr) {
        final_ack_.keep({psn, msn, Syndrome::ack()});
    }
}

void Replies::stop_holding_acks() {
    Scheduler& scheduler = qp_.shard().scheduler();
    scheduler.release(*this);
    if (final_ack_.is_linked()) {
        Scheduler::withdraw(final_ack_);
        scheduler.wake(final_ack_);
    }
}

void Replies::nak(Psn psn, std::uint32_t msn, Syndrome syndrome) {
    acknowledgement_ = {psn, msn, syndrome};
    qp_.shard().scheduler().wake(*this);
}

void Replies::make_room() {
    if (answers_.full()) {
        answers_.set_capacity(std::max<std::size_t>(4, 2 * answers_.capacity()));
    }
}

void Replies::answer(const Answer& answer) {
    if (answers_.empty()) {
        share_.bytes = 0;
    }
    answers_.push_back(answer);
    acknowledgement_.reset();  // the answer acknowledges all before it
    qp_.shard().scheduler().wake(*this);
}

// A read may take half of the PSNs, a distance that counts as negative. So each test here subtracts
// the later PSN from the earlier.
void Replies::replay(Answer answer) {
    if (const std::int32_t behind = answer.psn - answered_until_;
        behind < 0 && qp_.path().window().medium() == Medium::lossy) {
        qp_.path().pace().on_loss(share_, static_cast<std::uint64_t>(-behind) << qp_.mtu_shift(),
                                  qp_.shard().timers().now());
        share_.bytes = 0;
        answered_until_ = answer.psn;
    }
    const auto next = std::ranges::find_if(
        answers_, [&](const Answer& other) { return answer.psn - other.end < 0; });
    if (next != answers_.end() && next->psn - answer.end < 0) {
        // The requester has all before what it asks for, and drops all after it until that comes.
        answer.msn = next->msn;
        answer.is_replay = next->is_replay;
        *next = answer;
    } else if (replays_ < limits::max_rd_atomic) {
        answer.is_replay = true;
        answers_.insert(next, answer);
        ++replays_;
        qp_.shard().scheduler().wake(*this);
    }
}

void Replies::send_answers() {
    const auto may_go = [this] {
        return answers_.front().range.length <= max_burst_bytes || is_due();
    };
    for (unsigned bursts = 0;
         bursts < limits::max_rd_atomic && has_answers() && may_go() && send_next_answer();) {
        ++bursts;
    }
}

void Replies::on_congestion() {
    if (share_.end > 0) {
        qp_.path().pace().on_congestion(qp_.shard().timers().now());
    }
}

void Replies::force_ack() {
    if (acknowledgement_ && !has_answers()) {
        send(*std::exchange(acknowledgement_, std::nullopt));
    }
}

bool Replies::load_ack(Psn& acknowledged) {
    if (!acknowledgement_ || acknowledgement_->syndrome != Syndrome::ack() || has_answers() ||
        !qp_.shard().carries_acks(qp_.path())) {
        return false;
    }
    acknowledged = acknowledgement_->psn;
    acknowledgement_.reset();
    Scheduler::withdraw(*this);
    qp_.shard().counters().add(Counter::sent_pkts);
    return true;
}

URXE_HOT Sender::Turn Replies::take_turn() {
    if (has_answers()) {
        return take_turn_to_answer();
    }
    if (acknowledgement_) {
        if (!has_room(0)) {
            return {.blocked_at = &qp_.path().backlog()};
        }
        const Acknowledgement due = *std::exchange(acknowledgement_, std::nullopt);
        send(due);
        if (!qp_.path().window().is_losing()) [[likely]] {
            final_ack_.unlink();
        } else if (due.syndrome == Syndrome::ack()) {
            final_ack_.keep(due);
        }
    }
    return {};
}

Sender::Turn Replies::take_turn_to_answer() {
    constexpr unsigned answers_per_turn = 4;
    for (unsigned sent = 0; sent < answers_per_turn && has_answers(); ++sent) {
        if (!is_due() || !send_next_answer()) {
            return sent == 0 ? Turn{.blocked_at = &qp_.path().backlog()} : Turn{.has_more = true};
        }
    }
    return {.has_more = !is_empty()};
}

bool Replies::send_next_answer() {
    Answer& answer = answers_.front();
    RemoteRange part = answer.range;
    if (part.length > qp_.mtu()) {
        const std::uint32_t packets = std::clamp(qp_.path().pace().burst_limit() >> qp_.mtu_shift(),
                                                 1U, packets_for_path(qp_));
        part.length = std::min(part.length, packets << qp_.mtu_shift());
    }
    if (!has_room(part.length)) {
        return false;
    }
    Gather gather(qp_.shard().scratch(Role::responder));
    Burst burst{header_for(answer.operation, answer.psn, answer.msn)};
    if (part.length > 0) {
        if (const Outcome<> read = executor_.read(part, gather); !read) [[unlikely]] {
            fail_answer(read.error());
            return true;
        }
        burst.payload = gather.payload();
        burst.header.packets =
            static_cast<std::uint16_t>(((part.length - 1) >> qp_.mtu_shift()) + 1);
    }
    burst.header.swap_add = answer.original;
    burst.header.first = !std::exchange(answer.is_begun, true);
    burst.header.last = part.length == answer.range.length;
    qp_.path().pace().on_sent(share_, part.length, qp_.shard().timers().now());
    answered_until_ = answer.psn + burst.header.packets;
    if (burst.header.last) {
        replays_ -= answer.is_replay ? 1 : 0;
        answers_.pop_front();
    } else {
        answer.psn += burst.header.packets;
        answer.range.address += part.length;
        answer.range.length -= part.length;
    }
    qp_.shard().send(qp_.path(), qp_.route(), burst);
    return true;
}

// The memory went away after the request was accepted.
void Replies::fail_answer(const Refusal& refusal) {
    const Answer failed = answers_.front();
    if (failed.is_replay) {
        // Perhaps the network repeated a read that completed long ago. Then the requester ignores
        // this NAK, and the connection must live on.
        answers_.pop_front();
        --replays_;
    } else {
        answers_.clear();
        replays_ = 0;
        acknowledgement_.reset();
        report_fatal(qp_, refusal);
    }
    send({failed.psn, failed.msn, nak_for(refusal)});
}

void Replies::send(const Acknowledgement& acknowledgement) {
    Burst burst{header_for(Operation::acknowledge, acknowledgement.psn, acknowledgement.msn)};
    burst.header.syndrome = acknowledgement.syndrome;
    qp_.shard().send(qp_.path(), qp_.route(), burst);
}

void Replies::FinalAck::keep(const Acknowledgement& acknowledgement) {
    last_ = acknowledgement;
    replies_.qp_.shard().scheduler().park(*this);
}

Sender::Turn Replies::FinalAck::take_turn() {
    if (!replies_.has_room(0)) {
        return {.blocked_at = &replies_.qp_.path().backlog()};
    }
    const unsigned copies = replies_.qp_.path().window().is_losing() ? 3 : 1;
    for (unsigned sent = 0; sent < copies && replies_.has_room(0); ++sent) {
        replies_.send(last_);
    }
    return {};
}

Header Replies::header_for(Operation operation, Psn psn, std::uint32_t msn) const {
    return {.service = qp_.service(),
            .operation = operation,
            .syndrome = Syndrome::ack(),
            .destination = qp_.peer(),
            .psn = psn,
            .mtu = static_cast<std::uint16_t>(qp_.mtu()),
            .msn = msn};
}

}  // namespace urxe
