#include "rxe/transport/requester.h"

#include "rxe/transport/replies.h"
#include "rxe/transport/retry_timer.h"

namespace urxe {
namespace {

// Half of the PSNs: more would look like old ones.
constexpr std::uint64_t most_outstanding_packets = 1U << 23;
constexpr std::uint64_t most_unasked = std::uint64_t{256} * 1024;

std::uint32_t request_bytes(const SendWqe& wqe, const Part& part) {
    return wqe.is(WorkClass::rd_atomic) && wqe.info->operation == Operation::read ? 0 : part.bytes;
}

}  // namespace

URXE_HOT Sender::Turn Requester::take_turn() {
    if (has_probe_waiting()) [[unlikely]] {
        return send_probe();
    }
    std::uint64_t spent = 0;
    Turn turn;
    while (SendWqe* wqe = next_request()) {
        if (const std::uint32_t length = wqe->length;
            wqe->is_plain && spent < max_burst_bytes && flight_.next() == flight_.sent() &&
            qp_.shard().goes_straight() && send_straight(*wqe)) {
            spent += CongestionWindow::cost(1, length);
        } else if (Backlog* backlog = send_next_part(*wqe, spent)) {
            turn = spent > 0 ? Turn{.has_more = true} : Turn{.blocked_at = backlog};
            break;
        }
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

URXE_HOT Backlog* Requester::send_next_part(SendWqe& wqe, std::uint64_t& spent) {
    if (wqe.is(WorkClass::local)) [[unlikely]] {
        run_local(wqe);
        return nullptr;
    }
    Path& path = qp_.path();
    if (is_long_read(wqe) && !flight_.has_place_for_long_read() &&
        !path.window().takes_long_read(wqe.length)) {
        return &path.read_backlog();
    }
    const Part part = next_part(wqe);
    if (spent >= max_burst_bytes || !path.window().is_open() ||
        !qp_.shard().has_room(path, request_bytes(wqe, part))) {
        return &path.backlog();
    }
    spent += part.cost(wqe);
    Gather gather(qp_.shard().scratch(Role::requester));
    if (Burst burst; build(wqe, flight_.cursor(), part, gather, burst)) [[likely]] {
        flight_.advance(wqe, part);
        unasked_ += part.cost(wqe);
        if (!can_share_next_ack(wqe, spent)) {
            burst.header.ack_request = true;
            unasked_ = 0;
        }
        // Last, since the answer from a QP of this process can arrive within the call.
        qp_.shard().send(path, qp_.route(), burst);
    }
    return nullptr;
}

// An ACK costs each end of a socket a system call, so messages that leave in a row share one.
// One-packet messages need no help with that: they arrive in one datagram, and get one ACK. XRC
// does not share, since a shared target cannot send a final ACK.
bool Requester::can_share_next_ack(const SendWqe& wqe, std::uint64_t spent) const {
    CongestionWindow& window = qp_.path().window();
    if (window.medium() != Medium::lossy || window.is_losing() || wqe.packets == 1 ||
        qp_.service() != Service::rc || unasked_ >= std::min(most_unasked, window.size() / 4)) {
        return false;
    }
    const Scheduler& scheduler = qp_.shard().scheduler();
    if (spent >= max_burst_bytes && (scheduler.has_ready() || scheduler.has_waiting())) {
        return false;  // the row ends with this turn
    }
    const SendWqe* next = next_request();
    return next != nullptr && next->is(WorkClass::message) && wqe.is(WorkClass::message) &&
           window.is_open() && Protection(qp_.pd(), qp_.number()).check(next->sges());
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
        (wqe.has(IBV_SEND_FENCE) && is_new && flight_.rd_atomics() > 0) ||
        (must_run_alone(wqe) && position != queue.head())) {
        return nullptr;
    }
    // What changes the peer's memory must not overtake a read that is answered slowly.
    if (flight_.has_long_read() && is_new && !wqe.is(WorkClass::local) &&
        wqe.info->operation != Operation::read) [[unlikely]] {
        return nullptr;
    }
    // Hardware rounds a limit of 0 up to 1 too.
    if (wqe.is(WorkClass::rd_atomic) &&
        (flight_.rd_atomics() >= std::max<unsigned>(qp_.attributes().max_rd_atomic, 1) ||
         wqe.end_packet() - flight_.acked() > most_outstanding_packets)) {
        return nullptr;
    }
    return &wqe;
}

Part Requester::next_part(const SendWqe& wqe) const {
    if (wqe.packets == 1) {
        return {0, 1, 0, wqe.length};
    }
    if (wqe.is(WorkClass::rd_atomic)) {
        return Part::rest_of(wqe, flight_.next(), qp_.mtu_shift());
    }
    const auto from = static_cast<std::uint32_t>(flight_.next() - wqe.first_packet);
    const auto fitting =
        static_cast<std::uint32_t>(qp_.path().window().burst_limit() >> qp_.mtu_shift());
    const std::uint32_t packets = std::min({wqe.packets - from, packets_for_path(qp_), fitting});
    return Part::of(wqe, from, packets, qp_.mtu_shift());
}

void Requester::run_local(SendWqe& wqe) {
    if (wqe.executed || execute_local_request(qp_, flight_.cursor())) {
        wqe.executed = true;
        flight_.skip_local_request();
        flight_.retire();
    }
}

bool Requester::build(const SendWqe& wqe, std::uint32_t position, const Part& part, Gather& gather,
                      Burst& burst) {
    if (!build_request(qp_, wqe, position, part, gather, burst)) [[unlikely]] {
        return false;
    }
    burst.header.psn = flight_.psn_of(wqe.first_packet + part.from);
    if (replies_.load_ack(burst.header.acknowledged)) {
        burst.header.syndrome = Syndrome::ack();
    }
    return true;
}

void Requester::probe(Probe kind) {
    probe_ = kind;
    flight_.stall();
    // Its place in line may be behind others that wait for the window, which this does not need.
    if (kind == Probe::after_silence) {
        Scheduler::withdraw(*this);
    }
    qp_.shard().scheduler().wake(*this);
}

// Thousands of QPs can wait for receives, and their retries must not flood the link. So those take
// a share of the window. A probe of silence does not: the window may be what is stuck.
Sender::Turn Requester::send_probe() {
    if (flight_.is_idle()) {
        cancel_probe();
        return {.has_more = true};
    }
    Path& path = qp_.path();
    SendQueue& queue = qp_.send_queue();
    const SendWqe& wqe = queue.front();
    const auto from = static_cast<std::uint32_t>(flight_.acked() - wqe.first_packet);
    const Part part = wqe.is(WorkClass::rd_atomic)
                          ? Part::rest_of(wqe, flight_.acked(), qp_.mtu_shift())
                          : Part::of(wqe, from, 1, qp_.mtu_shift());
    const bool takes_share = probe_ == Probe::after_rnr;
    if ((takes_share && !path.window().is_open()) ||
        !qp_.shard().has_room(path, request_bytes(wqe, part))) {
        return {.blocked_at = &path.backlog()};
    }
    cancel_probe();
    if (takes_share) {
        flight_.charge_probe(part.cost(wqe));
    }
    probe_end_ = flight_.acked() + part.packets;
    qp_.shard().counters().add(Counter::retransmitted_pkts);
    timer_.on_probe_leaving();
    Gather gather(qp_.shard().scratch(Role::requester));
    if (Burst burst; build(wqe, queue.head(), part, gather, burst)) {
        burst.header.ack_request = true;
        qp_.shard().send(path, qp_.route(), burst);
    }
    timer_.on_sent();
    flight_.retire();
    return {};
}

}  // namespace urxe
