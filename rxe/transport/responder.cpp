#include "rxe/transport/responder.h"

#include <algorithm>

namespace urxe {
namespace {

bool is_message(const Header& header) {
    return header.operation == Operation::send || header.operation == Operation::write;
}

bool is_atomic(const Header& header) {
    return header.operation == Operation::compare_swap || header.operation == Operation::fetch_add;
}

RemoteRange range_to_read(const Header& header) {
    return {header.address, header.rkey,
            header.operation == Operation::read ? header.dma_length : 0, header.srqn};
}

}  // namespace

void Responder::stop() {
    executor_.stop();
    replies_.stop_holding_acks();
}

void Responder::resume(const Sequencing& sequencing) {
    if (sequencing.expected != expected_) {
        executor_.forget_message();
    }
    expected_ = sequencing.expected;
    msn_ = sequencing.msn;
    framing_.resume(sequencing.open);
    has_sent_nak_ = sequencing.has_sent_nak;
    psns_since_message_ = sequencing.psns_since_message;
}

void Responder::receive(const Burst& burst) {
    const Header& header = burst.header;
    if (!is_message(header) && !make_room_to_answer(header)) [[unlikely]] {
        qp_.shard().counters().add(Counter::drop_no_memory);
        return;
    }
    const std::int32_t ahead = header.psn - expected_;
    if (ahead == 0) [[likely]] {
        on_expected(burst);
    } else if (ahead > 0) {
        on_gap(header);
    } else if (const auto known = static_cast<std::uint32_t>(-ahead); known < header.packets) {
        on_expected(burst.slice(known, header.packets - known));
    } else {
        on_duplicate(header);
    }
}

// Before anything is executed, so that a request can still be dropped, and come again.
bool Responder::make_room_to_answer(const Header& header) {
    try {
        replies_.make_room();
        if (is_atomic(header)) {
            atomics_.set_capacity(limits::max_rd_atomic);
        }
        return true;
    } catch (const std::bad_alloc&) {
        return false;
    }
}

void Responder::on_expected(const Burst& burst) {
    // Answer earlier reads first, as far as the path has room, so that they do not see what this
    // request changes. The specification requires that only with a fence.
    if (replies_.has_answers() && burst.header.operation != Operation::read) [[unlikely]] {
        replies_.send_answers();
        if (qp_.state() == IBV_QPS_ERR) {
            return;
        }
    }
    Outcome<> outcome = execute(burst);
    if (outcome) [[likely]] {
        return;
    }
    // A write needs its receive only for its last packet, so those before it can be taken.
    if (const Header& header = burst.header; outcome.error().cause == Refusal::Cause::not_ready &&
                                             header.operation == Operation::write &&
                                             header.packets > 1) {
        if (Outcome<> body = execute(burst.slice(0, header.packets - 1)); !body) {
            outcome = std::move(body);
        }
    }
    on_refusal(outcome.error());
}

Outcome<> Responder::execute(const Burst& burst) {
    if (Status framed = framing_.check(burst, qp_.mtu()); !framed) [[unlikely]] {
        return refuse(Refusal::Cause::invalid_request, std::move(framed.error().reason));
    }
    if (is_message(burst.header)) [[likely]] {
        URXE_TRY(execute_message(burst));
    } else {
        auto answer = execute_rd_atomic(burst);
        URXE_TRY(answer);
        const std::uint32_t packets = packets_answering(burst.header);
        answer->psn = expected_;
        answer->end = expected_ += packets;
        answer->msn = msn_ = (msn_ + 1) & mask24;
        psns_since_message_ += packets;
        replies_.answer(*answer);
    }
    has_sent_nak_ = false;
    return {};
}

Outcome<> Responder::execute_message(const Burst& burst) {
    const Header& header = burst.header;
    URXE_TRY(header.operation == Operation::send ? executor_.send(burst) : executor_.write(burst));
    framing_.accept(header);
    expected_ += header.packets;
    psns_since_message_ = 0;
    if (header.last) {
        msn_ = (msn_ + 1) & mask24;
        replies_.note_delivery(expected_ - 1, msn_);
    }
    // After a NAK, always ACK: the NAK may still be waiting to leave, and is now out of date.
    if (header.ack_request || has_sent_nak_) {
        replies_.acknowledge(expected_ - 1, msn_, header.last);
    } else if (header.last) {
        replies_.keep_final_ack(expected_ - 1, msn_);
    }
    return {};
}

Outcome<Answer> Responder::execute_rd_atomic(const Burst& burst) {
    const Header& header = burst.header;
    if (qp_.needs_admission(replies_.unanswered())) [[unlikely]] {
        if (Status admitted = qp_.admit(header.operation, replies_.unanswered()); !admitted) {
            return refuse(Refusal::Cause::invalid_request, std::move(admitted.error().reason));
        }
    }
    if (is_atomic(header)) {
        auto original = executor_.atomic(header);
        URXE_TRY(original);
        atomics_.push_front({header.psn, *original});
        return Answer{.operation = Operation::atomic_acknowledge, .original = *original};
    }
    switch (header.operation) {
        case Operation::read: URXE_TRY(executor_.check_read(range_to_read(header))); break;
        case Operation::atomic_write: URXE_TRY(executor_.atomic_write(burst)); break;
        default: URXE_TRY(executor_.flush(header));
    }
    return Answer{.range = range_to_read(header)};
}

void Responder::on_refusal(const Refusal& refusal) {
    has_sent_nak_ = true;
    if (refusal.cause == Refusal::Cause::not_ready) {
        qp_.shard().counters().add(Counter::send_rnr_err);
        replies_.nak(expected_, msn_, Syndrome::rnr_nak(qp_.attributes().min_rnr_timer));
    } else {
        replies_.nak(expected_, msn_, nak_for(refusal));
        report_fatal(qp_, refusal);
    }
}

void Responder::on_gap(const Header& header) {
    qp_.shard().counters().add(Counter::out_of_seq_request, header.packets);
    qp_.path().window().note_losing();
    if (!std::exchange(has_sent_nak_, true)) {
        replies_.nak(expected_, msn_, Syndrome::nak(Syndrome::Nak::psn_sequence_error));
    }
}

// A duplicate is answered again, but only a read is executed again (IBA 9.7.5.1.4).
void Responder::on_duplicate(const Header& header) {
    qp_.shard().counters().add(Counter::duplicate_request, header.packets);
    if (is_message(header)) {
        // Linux completes whichever request an ACK names, even a read that has got no data.
        replies_.acknowledge(expected_ - 1 - psns_since_message_, msn_, false);
    } else if (is_atomic(header)) {
        if (const auto saved = std::ranges::find(atomics_, header.psn, &SavedAtomic::psn);
            saved != atomics_.end()) {
            replies_.replay({.operation = Operation::atomic_acknowledge,
                             .psn = header.psn,
                             .end = header.psn + 1,
                             .msn = msn_,
                             .original = saved->original});
        }
    } else if (const std::uint32_t packets = packets_answering(header);
               std::cmp_less_equal(packets, -(header.psn - expected_))) {
        replies_.replay({.psn = header.psn,
                         .end = header.psn + packets,
                         .msn = msn_,
                         .range = range_to_read(header)});
    }
}

std::uint32_t Responder::packets_answering(const Header& header) const {
    const std::uint32_t length = range_to_read(header).length;
    return length == 0 ? 1 : ((length - 1) >> qp_.mtu_shift()) + 1;
}

}  // namespace urxe
