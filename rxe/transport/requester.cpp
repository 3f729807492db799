#include "rxe/transport/requester.h"

#include "rxe/transport/replies.h"
#include "rxe/transport/retry_timer.h"

namespace urxe {
namespace {

std::uint32_t request_bytes(const SendWqe& wqe, const Part& part) {
    return wqe.is(WorkClass::query) && wqe.info->operation == Operation::read ? 0 : part.bytes;
}

}  // namespace

URXE_HOT Sender::Turn Requester::take_turn() {
    Path& path = qp_.path();
    std::uint64_t spent = 0;
    Turn turn;
    while (SendWqe* wqe = next_request()) {
        if (wqe->is(WorkClass::local)) [[unlikely]] {
            run_local(*wqe);
            continue;
        }
        const Part part = next_part(*wqe);
        if (spent >= max_burst_bytes || !path.window().is_open() ||
            !path.has_room(request_bytes(*wqe, part))) {
            turn = spent > 0 ? Turn{.has_more = true} : Turn{.blocked_at = &path.backlog()};
            break;
        }
        spent += Window::cost(part.packets, part.bytes);
        send(*wqe, flight_.cursor(), part, Purpose::advance);
    }
    if (spent > 0) {
        timer_.on_sent();
    }
    if (SendQueue& queue = qp_.send_queue();
        queue.fault_at(queue.head()) != nullptr && qp_.can_send()) [[unlikely]] {
        flight_.retire();
    }
    return turn;
}

// The request at the cursor, unless it has to wait for something other than room.
SendWqe* Requester::next_request() const {
    const SendQueue& queue = qp_.send_queue();
    const std::uint32_t position = flight_.cursor();
    if (!qp_.can_send() || flight_.is_stalled() || position == queue.tail() ||
        queue.fault_at(position) != nullptr) {
        return nullptr;
    }
    SendWqe& wqe = queue[position];
    if (wqe.executed) [[unlikely]] {
        return &wqe;
    }
    const bool is_new = wqe.first_packet >= flight_.sent();
    if ((qp_.state() == IBV_QPS_SQD && is_new) ||
        (wqe.has(IBV_SEND_FENCE) && is_new && flight_.queries() > 0) ||
        (must_run_alone(wqe) && position != queue.head())) {
        return nullptr;
    }
    // Hardware rounds a limit of 0 up to 1 too.
    if (wqe.is(WorkClass::query) &&
        flight_.queries() >= std::max<unsigned>(qp_.attributes().max_rd_atomic, 1)) {
        return nullptr;
    }
    return &wqe;
}

Part Requester::next_part(const SendWqe& wqe) const {
    if (wqe.packets == 1) {
        return {0, 1, 0, wqe.length};
    }
    if (wqe.is(WorkClass::query)) {
        return flight_.piece_at(wqe, flight_.next());
    }
    const auto from = static_cast<std::uint32_t>(flight_.next() - wqe.first_packet);
    const auto fitting =
        static_cast<std::uint32_t>(qp_.path().window().burst_limit() >> qp_.mtu_shift());
    const std::uint32_t packets =
        std::min({wqe.packets - from, packets_per_burst(qp_.mtu_shift()), fitting});
    return Part::of(wqe, from, packets, qp_.mtu_shift());
}

void Requester::run_local(SendWqe& wqe) {
    if (wqe.executed || execute_local_request(qp_, flight_.cursor())) {
        wqe.executed = true;
        flight_.skip_local_request();
        flight_.retire();
    }
}

void Requester::send(const SendWqe& wqe, std::uint32_t position, const Part& part,
                     Purpose purpose) {
    Gather gather(qp_.device().scratch(Role::requester));
    Burst burst;
    if (!build_request(qp_, wqe, position, part, gather, burst)) [[unlikely]] {
        return;
    }
    burst.header.psn = flight_.psn_of(wqe.first_packet + part.from);
    burst.header.ack_request = true;
    replies_.load_ack(burst.header);
    if (purpose == Purpose::advance) {
        flight_.advance(wqe, part);
    }
    // Last, since the answer from a QP of this process can arrive within the call.
    qp_.device().send(qp_.path(), qp_.route(), burst);
}

void Requester::probe() {
    SendQueue& queue = qp_.send_queue();
    const SendWqe& wqe = queue.front();
    const auto from = static_cast<std::uint32_t>(flight_.acked() - wqe.first_packet);
    const Part part = wqe.is(WorkClass::query) ? flight_.piece_at(wqe, flight_.acked())
                                               : Part::of(wqe, from, 1, qp_.mtu_shift());
    flight_.stall();
    probe_end_ = flight_.acked() + part.packets;
    if (qp_.path().has_room(request_bytes(wqe, part))) {
        qp_.device().counters().add(Counter::retransmitted_pkts);
        send(wqe, queue.head(), part, Purpose::probe);
        flight_.retire();
    }
}

}  // namespace urxe
