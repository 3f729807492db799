#include "rxe/transport/unreliable_requester.h"

namespace urxe {
namespace {

// A request's Q_Key with this bit stands for the QP's own (IBA C10-15).
constexpr std::uint32_t use_own_qkey = 1U << 31;

}  // namespace

Sender::Turn UnreliableRequester::take_turn() {
    former_path_.reset();
    spent_ = 0;
    Step step = Step::done;
    for (const SendWqe* wqe = nullptr;
         step == Step::done && spent_ < max_burst_bytes && (wqe = next_request()) != nullptr;) {
        if (!wqe->is(WorkClass::local)) {
            step = qp_.service() == Service::ud ? send_datagram(*wqe) : send_part(*wqe);
        } else if (execute_local_request(qp_, position())) {
            ++given_;
        }
    }
    if (given_ > 0) {
        qp_.shard().scheduler().await_flush(*this);
        return {};
    }
    if (const auto* fault = qp_.send_queue().fault_at(position()); fault != nullptr && may_send()) {
        qp_.fail_send(fault->status, std::string(fault->reason));
        return {};
    }
    return spent_ == 0 && step == Step::no_room ? Turn{.blocked_at = &path().backlog()}
                                                : Turn{.has_more = spent_ > 0};
}

bool UnreliableRequester::on_flush() {
    if (given_ > 0 && !path().flush()) {
        return false;
    }
    while (given_ > 0) {
        --given_;
        qp_.complete_send();
    }
    qp_.notice_drain();
    if (!qp_.send_queue().empty()) {
        qp_.shard().scheduler().wake(*this);
    }
    return true;
}

const SendWqe* UnreliableRequester::next_request() const {
    const SendQueue& queue = qp_.send_queue();
    if (!may_send() || position() == queue.tail() || queue.fault_at(position()) != nullptr) {
        return nullptr;
    }
    return &queue[position()];
}

UnreliableRequester::Step UnreliableRequester::send_part(const SendWqe& wqe) {
    const std::uint32_t packets = std::min(wqe.packets - packets_given_, packets_for_path(qp_));
    const Part part = Part::of(wqe, packets_given_, packets, qp_.mtu_shift());
    if (!qp_.shard().has_room(path(), part.bytes)) {
        return Step::no_room;
    }
    Gather gather(qp_.shard().scratch(Role::requester));
    Burst burst;
    if (!build_request(qp_, wqe, position(), part, gather, burst)) {
        return Step::wait;
    }
    burst.header.psn = std::exchange(psn_, psn_ + packets);
    packets_given_ = burst.header.last ? 0 : packets_given_ + packets;
    given_ += burst.header.last ? 1 : 0;
    spent_ += CongestionWindow::cost(packets, part.bytes);
    qp_.shard().send(path(), qp_.route(), burst);
    return Step::done;
}

UnreliableRequester::Step UnreliableRequester::send_datagram(const SendWqe& wqe) {
    if (const std::uint32_t mtu = qp_.device().port().mtu; wqe.length > mtu) {
        qp_.send_queue().set_fault(
            {position(), IBV_WC_LOC_LEN_ERR,
             fmt::format("a UD message must fit the port's MTU of {} bytes", mtu)});
        return Step::wait;
    }
    const auto& address = std::get<DatagramAddress>(wqe.details);
    if (!aim_at(address)) {
        return Step::wait;
    }
    if (!qp_.shard().has_room_for_datagram(path(), wqe.length)) {
        return Step::no_room;
    }
    Gather gather(qp_.shard().scratch(Role::requester));
    Burst burst;
    if (!build_request(qp_, wqe, position(), {0, wqe.packets, 0, wqe.length}, gather, burst)) {
        return Step::wait;
    }
    Header& header = burst.header;
    header.packets = 1;
    header.mtu = static_cast<std::uint16_t>(qp_.device().port().mtu);
    header.psn = std::exchange(psn_, psn_ + 1);
    header.destination = address.qp;
    header.source = qp_.number();
    header.qkey = (address.qkey & use_own_qkey) != 0 ? qp_.attributes().qkey : address.qkey;
    ++given_;
    spent_ += CongestionWindow::cost(1, wqe.length);
    qp_.shard().send(path(), address.route, burst);
    return Step::done;
}

// False if the datagram has to wait for those on the present path, or has no path.
bool UnreliableRequester::aim_at(const DatagramAddress& address) {
    if (datagram_path_ && route_ == address.route && block_ == address.qp.block() &&
        !datagram_path_->is_broken()) {
        return true;
    }
    if (given_ > 0 && !path().flush()) {
        return false;
    }
    auto found = qp_.shard().links().path_to(address.route, address.qp);
    if (!found) {
        qp_.send_queue().set_fault(
            {position(), IBV_WC_LOC_QP_OP_ERR, std::move(found.error().reason)});
        return false;
    }
    std::shared_ptr<Path> former = std::exchange(datagram_path_, std::move(*found));
    if (!former_path_) {
        former_path_ = std::move(former);
    }
    route_ = address.route;
    block_ = address.qp.block();
    return true;
}

}  // namespace urxe
