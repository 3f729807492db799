// The straight path: a plain packet, in order, from and to ordinary memory. Each step either does
// just what the general one would, or changes nothing and returns false. The model test holds the
// two against each other.
#include "rxe/transport/requester.h"
#include "rxe/transport/responder.h"
#include "rxe/transport/retry_timer.h"

namespace urxe {

// Larger requests of a stream wait for a turn. Sending them takes long, and the engine counts only
// the time of turns as the program's presence.
bool Requester::send_at_once(const SendWqe& wqe) {
    constexpr std::uint32_t most_in_a_stream = 256;
    const Scheduler& scheduler = qp_.shard().scheduler();
    if ((wqe.length > most_in_a_stream && !flight_.is_idle()) ||
        flight_.cursor() + 1 != qp_.send_queue().tail() || flight_.is_stalled() ||
        flight_.has_long_read() || scheduler.has_ready() || scheduler.has_waiting() ||
        !send_straight(wqe)) [[unlikely]] {
        return false;
    }
    timer_.on_sent();
    return true;
}

bool Requester::send_straight(const SendWqe& wqe) {
    Path& path = qp_.path();
    const std::byte* data = wqe.inline_data().data();
    if (!wqe.has(IBV_SEND_INLINE)) {
        data = Protection(qp_.pd(), qp_.number()).plain_local(wqe.sges().front(), 0);
    }
    if (data == nullptr || !path.window().is_open() || !path.has_room(wqe.length)) [[unlikely]] {
        return false;
    }
    PlainPacket packet{.data = {data, wqe.length},
                       .destination = qp_.peer(),
                       .psn = flight_.psn_of(wqe.first_packet)};
    if (wqe.info->operation == Operation::write) {
        packet.is_write = true;
        packet.address = wqe.remote_address;
        packet.rkey = wqe.rkey;
    }
    packet.carries_ack = replies_.load_ack(packet.acknowledged);
    flight_.advance_over_plain(wqe);
    unasked_ = 0;
    qp_.shard().send_plain(path, qp_.route(), packet);
    return true;
}

bool Responder::receive_straight(const PlainPacket& packet) {
    if (packet.psn != expected_ || framing_.open() || replies_.has_answers() ||
        packet.data.size() > qp_.mtu() ||
        !(packet.is_write ? executor_.write_straight(packet) : executor_.send_straight(packet)))
        [[unlikely]] {
        return false;
    }
    msn_ = (msn_ + 1) & mask24;
    replies_.note_delivery(expected_, msn_);
    replies_.acknowledge(expected_, msn_, true);
    expected_ += 1;
    psns_since_message_ = 0;
    has_sent_nak_ = false;
    return true;
}

bool Executor::write_straight(const PlainPacket& packet) const {
    std::byte* target =
        Protection(qp_.pd(), qp_.number())
            .plain_remote(packet.rkey, packet.address, packet.data.size(), IBV_ACCESS_REMOTE_WRITE);
    if (target == nullptr || (qp_.attributes().qp_access_flags & IBV_ACCESS_REMOTE_WRITE) == 0)
        [[unlikely]] {
        return false;
    }
    copy_in_order({target, packet.data.size()}, packet.data.data());
    return true;
}

bool Executor::send_straight(const PlainPacket& packet) const {
    ReceiveQueue& queue = qp_.receive_queue();
    if (queue.empty() || holds_receive_ || !qp_.can_complete_receive()) [[unlikely]] {
        return false;
    }
    const auto size = static_cast<std::uint32_t>(packet.data.size());
    const auto [wr_id, sges] = queue.peek(0);
    if (sges.empty() || sges.front().length < size) [[unlikely]] {
        return false;
    }
    std::byte* target =
        Protection(qp_.pd(), qp_.number())
            .plain_local({sges.front().addr, size, sges.front().lkey}, IBV_ACCESS_LOCAL_WRITE);
    if (target == nullptr) [[unlikely]] {
        return false;
    }
    queue.pop();
    copy_in_order({target, size}, packet.data.data());
    return qp_.complete_receive({.wr_id = wr_id,
                                 .opcode = IBV_WC_RECV,
                                 .byte_len = size,
                                 .qp_num = qp_.number().value(),
                                 .src_qp = qp_.peer().value()},
                                false);
}

}  // namespace urxe
