#include "rxe/transport/completer.h"

#include "rxe/memory/protection.h"
#include "rxe/transport/diagnosis.h"

namespace urxe {
namespace {

bool is_atomic(const SendWqe& wqe) {
    return std::holds_alternative<AtomicOperands>(wqe.details);
}

}  // namespace

void Completer::receive(const Burst& burst) {
    const Header& header = burst.header;
    // Both count from the oldest packet that is not acknowledged.
    const std::int64_t ahead = header.psn - flight_.psn_of(flight_.acked());
    const auto outstanding = static_cast<std::int64_t>(flight_.sent() - flight_.acked());

    if (ahead + header.packets <= 0 || std::max<std::int64_t>(ahead, 0) >= outstanding)
        [[unlikely]] {
        on_unexpected(header, ahead);
    } else if (header.operation == Operation::acknowledge) {
        on_acknowledge(header, ahead);
    } else if (ahead >= 0) {
        on_answer(burst, flight_.acked() + ahead);
    } else {
        const auto known = static_cast<std::uint32_t>(-ahead);
        on_answer(burst.slice(known, header.packets - known), flight_.acked());
    }
}

void Completer::on_unexpected(const Header& header, std::int64_t ahead) {
    qp_.shard().counters().add(Counter::drop_unexpected_response, header.packets);
    if (ahead < 0) {
        timer_.on_duplicate_response();
    }
    if (header.operation == Operation::acknowledge && !flight_.is_idle()) {
        const bool is_ack = header.syndrome.type() == Syndrome::Type::ack;
        if (!is_ack || ahead >= 0) {
            timer_.on_stray_response(header.psn + (is_ack ? 1 : 0));
        }
    }
}

bool Completer::is_early(const Header& header) const {
    const std::int64_t ahead = header.psn - flight_.psn_of(flight_.acked());
    const std::uint64_t packet = flight_.acked() + ahead;
    if (!flight_.may_await_answer() || ahead < 0 || packet >= flight_.sent() || has_gone_back()) {
        return false;
    }
    const bool is_ack =
        header.operation == Operation::acknowledge && header.syndrome.type() == Syndrome::Type::ack;
    const std::uint64_t covered = packet + (is_ack ? 1 : 0);
    return first_rd_atomic_before(covered) < covered;
}

void Completer::receive_carried_ack(Psn psn) {
    qp_.shard().counters().add(Counter::rcvd_pkts);
    const std::int32_t ahead = psn - flight_.psn_of(flight_.acked());
    if (ahead >= 0 && flight_.acked() + ahead < flight_.sent()) [[likely]] {
        std::ignore = acknowledge_before(flight_.acked() + ahead + 1);
    } else {
        on_unexpected(
            {.operation = Operation::acknowledge, .syndrome = Syndrome::ack(), .psn = psn}, ahead);
    }
}

// An ACK covers its own PSN. A NAK of any kind covers those before its own.
void Completer::on_acknowledge(const Header& header, std::int64_t ahead) {
    const Syndrome syndrome = header.syndrome;
    const std::uint64_t packet = flight_.acked() + ahead;
    switch (syndrome.type()) {
        case Syndrome::Type::ack: std::ignore = acknowledge_before(packet + 1); break;
        case Syndrome::Type::rnr_nak:
            qp_.shard().counters().add(Counter::rcvd_rnr_err);
            if (acknowledge_before(packet) && !timer_.is_waiting_for_receiver()) {
                timer_.on_rnr_nak(syndrome.rnr_timer());
            }
            break;
        case Syndrome::Type::nak:
            if (acknowledge_before(packet)) {
                on_nak(syndrome.nak_code());
            }
            break;
        default: qp_.shard().counters().add(Counter::drop_malformed);
    }
}

void Completer::on_nak(Syndrome::Nak code) {
    const auto fail_with = [&](ibv_wc_status status) {
        qp_.fail_send(status, diagnose_nak(qp_, qp_.send_queue().front(), code));
    };
    switch (code) {
        case Syndrome::Nak::psn_sequence_error:
            qp_.shard().counters().add(Counter::rcvd_seq_err);
            go_back();
            break;
        case Syndrome::Nak::invalid_request: fail_with(IBV_WC_REM_INV_REQ_ERR); break;
        case Syndrome::Nak::remote_access_error: fail_with(IBV_WC_REM_ACCESS_ERR); break;
        case Syndrome::Nak::remote_operational_error: fail_with(IBV_WC_REM_OP_ERR); break;
        default: qp_.shard().counters().add(Counter::drop_malformed);
    }
}

// A read response or an atomic acknowledgement, whose first packet is `packet`.
void Completer::on_answer(const Burst& burst, std::uint64_t packet) {
    if (!acknowledge_before(packet)) {
        return;
    }
    const SendWqe& wqe = qp_.send_queue().front();
    const Part rest = Part::rest_of(wqe, packet, qp_.mtu_shift());
    const std::uint32_t packets = burst.header.packets;
    const Part part = Part::of(wqe, rest.from, std::min(packets, rest.packets), qp_.mtu_shift());

    if (const Status valid = check_answer(wqe, burst, part); !valid) [[unlikely]] {
        qp_.fail_send(IBV_WC_BAD_RESP_ERR, valid.error().reason);
    } else if (const Status placed = place_answer(wqe, burst, part); !placed) [[unlikely]] {
        qp_.fail_send(IBV_WC_LOC_PROT_ERR, placed.error().reason);
    } else {
        flight_.take_answer(wqe, part);
        on_progress();
    }
}

Status Completer::check_answer(const SendWqe& wqe, const Burst& burst, const Part& part) const {
    const Header& header = burst.header;
    if (!wqe.is(WorkClass::rd_atomic) ||
        is_atomic(wqe) != (header.operation == Operation::atomic_acknowledge)) {
        return fail(EPROTO, "{} answered as to another kind of request", describe_peer(qp_));
    }
    const std::uint32_t due = wqe.info->operation == Operation::read ? part.bytes : 0;
    if (header.packets != part.packets || burst.payload.size() != due) {
        return fail(EPROTO,
                    "{} answered with {} bytes in {} packet(s), where {} bytes in {} were due: the "
                    "MTUs disagree, and this QP's path MTU is {}",
                    describe_peer(qp_), burst.payload.size(), header.packets, due, part.packets,
                    qp_.mtu());
    }
    return {};
}

Status Completer::place_answer(const SendWqe& wqe, const Burst& burst, const Part& part) const {
    const Payload data = is_atomic(wqe)
                             ? Payload(std::as_bytes(std::span(&burst.header.swap_add, 1)))
                             : burst.payload;
    return Protection(qp_.pd(), qp_.number())
        .scatter(wqe.sges(), part.offset, data, qp_.shard().recent_targets());
}

// The first packet of a read or an atomic that is still to be answered, or else `packet` itself.
std::uint64_t Completer::first_rd_atomic_before(std::uint64_t packet) const {
    const SendQueue& queue = qp_.send_queue();
    for (std::uint32_t position = queue.head();
         position != queue.tail() && queue[position].first_packet < packet; ++position) {
        if (queue[position].is(WorkClass::rd_atomic)) {
            return std::max(queue[position].first_packet, flight_.acked());
        }
    }
    return packet;
}

// Takes the packets before `packet` as delivered, and says whether the QP can go on from there.
// Only its own response answers a read or an atomic, so one among them was lost: an implied NAK
// (IBA 9.7.5.1.2).
bool Completer::acknowledge_before(std::uint64_t packet) {
    const std::uint64_t reached =
        flight_.may_await_answer() ? first_rd_atomic_before(packet) : packet;
    if (reached > flight_.acked()) {
        flight_.acknowledge(reached);
        on_progress();
    }
    if (reached < packet && qp_.can_send()) [[unlikely]] {
        qp_.shard().counters().add(Counter::implied_nak_seq_err);
        on_missing_answer(packet);
    }
    return reached == packet && qp_.can_send();
}

// If the responses jump far back, they answer the retransmission, and its first response was lost
// too. So the QP may go back to the same packet again.
void Completer::on_missing_answer(std::uint64_t packet) {
    constexpr std::uint64_t farther_than_reordering = 16;
    if (packet + farther_than_reordering < last_out_of_turn_) {
        went_back_to_.reset();
    }
    last_out_of_turn_ = packet;
    go_back();
}

void Completer::on_progress() {
    if (!qp_.can_send()) {
        return;
    }
    timer_.on_progress();
    if (flight_.is_stalled()) [[unlikely]] {
        on_progress_after_silence();
    }
    if (flight_.cursor() != qp_.send_queue().tail()) {
        qp_.shard().scheduler().wake(requester_);
    }
}

void Completer::on_progress_after_silence() {
    requester_.cancel_probe();
    if (flight_.acked() < requester_.probe_end()) {
        return;
    }
    // If the probe alone was answered, all behind it is lost. Otherwise the peer was just slow.
    if (flight_.acked() == requester_.probe_end() && flight_.acked() < flight_.next()) {
        go_back();
    }
    flight_.end_stall();
}

void Completer::go_back() {
    if (timer_.is_waiting_for_receiver() || has_gone_back()) {
        return;
    }
    went_back_to_ = flight_.acked();
    qp_.path().window().on_loss();
    requester_.cancel_probe();
    timer_.on_going_back();
    flight_.go_back();
    // It may be in line for a place that this read does not need.
    if (flight_.has_place_for_long_read()) {
        Scheduler::withdraw(requester_);
    }
    qp_.shard().scheduler().wake(requester_);
}

}  // namespace urxe
