// A QP's work: requests in, packets in, completions out.
#include "rxe/device.h"
#include "rxe/qp.h"
#include "rxe/transport/transport.h"

namespace urxe {
namespace {

constexpr std::string_view cq_overrun = "IBV_EVENT_QP_FATAL: its CQ has overrun";

std::string describe(const SendWqe& wqe) {
    return wqe.is(WorkClass::local) ? fmt::format("{} (wr_id {:#x})", wqe.info->name, wqe.wr_id)
                                    : fmt::format("{} of {} bytes (wr_id {:#x})", wqe.info->name,
                                                  wqe.extent(), wqe.wr_id);
}

}  // namespace

URXE_HOT Status Qp::post_send(const ibv_send_wr& wr) {
    const SendWqe* wqe = stage_plain(wr);
    if (wqe == nullptr) {
        return stage_and_commit(wr);
    }
    send_queue_.commit();
    transport_->plain_send_posted(*wqe);
    return {};
}

const SendWqe* Qp::stage_plain(const ibv_send_wr& wr) {
    return state() == IBV_QPS_RTS && !has_profile_ && shard().goes_straight()
               ? send_queue_.stage_plain(wr, mtu())
               : nullptr;
}

Status Qp::stage_and_commit(const ibv_send_wr& wr) {
    URXE_TRY(stage_send(wr));
    commit_sends();
    return {};
}

URXE_HOT Status Qp::stage_send(const ibv_send_wr& wr, const SendExtras& extras) {
    if (stage_plain(wr) != nullptr) {
        return {};
    }
    if (has_profile_) [[unlikely]] {
        return stage_under_profile(wr, extras);
    }
    return stage(wr, extras);
}

Status Qp::stage(const ibv_send_wr& wr, const SendExtras& extras) {
    if (state() < IBV_QPS_RTS) [[unlikely]] {
        return fail(EINVAL, "QP {} is in {}, and can send only from RTS on", number(),
                    name_of(state()));
    }
    if (Status staged = send_queue_.stage(wr, extras, mtu_shift_); !staged) [[unlikely]] {
        if (staged.error().code == ENOMEM) {
            explain_stuck_send_queue();
        }
        return staged;
    }
    if (extras.ah != nullptr && &extras.ah->pd() != &pd()) [[unlikely]] {
        send_queue_.set_fault({send_queue_.last_staged(), IBV_WC_LOC_QP_OP_ERR,
                               "the address handle belongs to another PD than the QP"});
    }
    return {};
}

void Qp::explain_stuck_send_queue() {
    if (!signal_all_ && !told_of_stuck_send_queue_ && send_queue_.is_stuck()) {
        told_of_stuck_send_queue_ = true;
        explain(fmt::format(
            "the send queue is full of {} unsignalled requests, and will stay so: only polling a "
            "completion frees slots. Set IBV_SEND_SIGNALED on some",
            send_queue_.capacity()));
    }
}

void Qp::commit_sends() {
    send_queue_.commit();
    if (can_send()) [[likely]] {
        transport_->sends_posted();
    } else {
        flush_sends();
    }
}

URXE_HOT Status Qp::post_receive(const ibv_recv_wr& wr) {
    if (!recv_cq_ || srq_) [[unlikely]] {
        return fail(EINVAL, "QP {} has no receive queue of its own: post to an SRQ", number());
    }
    if (state() == IBV_QPS_RESET) [[unlikely]] {
        return fail(EINVAL, "QP {} is in RESET, and takes receives only from INIT on", number());
    }
    if (has_profile_) [[unlikely]] {
        URXE_TRY(check_under_profile(wr));
    }
    URXE_TRY(receive_queue_.post(wr));
    if (state() == IBV_QPS_ERR) [[unlikely]] {
        flush_receives();
    }
    return {};
}

std::optional<Counter> Qp::reason_to_drop(const Route& route, const Header& header) const {
    if (header.service != service_) {
        return Counter::drop_wrong_service;
    }
    if (state() < IBV_QPS_RTR || state() == IBV_QPS_ERR) {
        return Counter::drop_qp_state;
    }
    // The port is a full member of the default partition, so the sender may be a limited one.
    if ((header.pkey | 0x8000) != default_pkey) {
        return Counter::drop_bad_pkey;
    }
    if (service_ == Service::ud) {
        return header.qkey == attributes_.qkey ? std::nullopt
                                               : std::optional(Counter::drop_bad_qkey);
    }
    if (!is_from_peer(route)) {
        return Counter::drop_wrong_peer;
    }
    if (type_ == (is_response(header.operation) ? IBV_QPT_XRC_RECV : IBV_QPT_XRC_SEND)) {
        return Counter::drop_wrong_service;
    }
    return std::nullopt;
}

void Qp::receive(const Route& route, const Burst& burst) {
    if (burst.header.operation == Operation::congestion_notification) [[unlikely]] {
        on_congestion_notification(route);
        return;
    }
    if (const std::optional<Counter> reason = reason_to_drop(route, burst.header)) [[unlikely]] {
        shard().counters().add(*reason, burst.header.packets);
        return;
    }
    if (state() == IBV_QPS_RTR && service_ != Service::ud && !std::exchange(established_, true)) {
        raise(IBV_EVENT_COMM_EST);
    }
    if (route.ecn() == Route::ecn_marked) [[unlikely]] {
        on_marked_packet(burst.header);
    }
    transport_->receive(route, burst);
}

// The passive end of a stream may stay in RTR.
bool Qp::takes_plain(const Route& route) const {
    return service_ == Service::rc &&
           (state() == IBV_QPS_RTS || (state() == IBV_QPS_RTR && established_)) &&
           is_from_peer(route) && route.ecn() != Route::ecn_marked;
}

void Qp::receive_plain(const PlainPacket& packet) {
    transport_->receive_plain(packet);
}

bool Qp::push_send_completion(ibv_wc_status status) {
    const SendWqe& wqe = send_queue_.front();
    const ibv_wc wc{.wr_id = wqe.wr_id,
                    .status = status,
                    .opcode = wqe.info->completion,
                    .byte_len = status == IBV_WC_SUCCESS ? wqe.length : 0,
                    .qp_num = index()};
    send_queue_.pop();
    return send_cq_->push(wc, false, send_queue_.completions(), send_queue_.head());
}

void Qp::complete_send() {
    if (!signal_all_ && !send_queue_.front().has(IBV_SEND_SIGNALED)) {
        send_queue_.pop();
    } else if (!push_send_completion(IBV_WC_SUCCESS)) [[unlikely]] {
        fail_with(IBV_EVENT_QP_FATAL, cq_overrun);
    }
}

void Qp::fail_send(ibv_wc_status status, std::string_view reason) {
    explain(fmt::format("{} failed with {}: {}", describe(send_queue_.front()), name_of(status),
                        reason));
    shard().counters().add(Counter::error_completions);
    if (!push_send_completion(status)) {
        fail_with(IBV_EVENT_QP_FATAL, cq_overrun);
    } else if (!is_reliable(service_)) {
        attributes_.qp_state = IBV_QPS_SQE;
        attributes_.sq_draining = 0;
        transport_->stop_sending();
        flush_sends();
    } else {
        enter_error();
    }
}

bool Qp::complete_receive(const ibv_wc& wc, bool solicited) {
    return recv_cq_->push(wc, solicited, receive_completions_);
}

// A CQ that overruns while it takes these has raised its own event, and the QP has failed already.
void Qp::flush_sends() {
    while (!send_queue_.empty()) {
        std::ignore = push_send_completion(IBV_WC_WR_FLUSH_ERR);
    }
}

void Qp::flush_receives() {
    for (ReceiveRequest request{}; !receive_queue_.empty();) {
        receive_queue_.take(request);
        std::ignore = complete_receive({.wr_id = request.wr_id,
                                        .status = IBV_WC_WR_FLUSH_ERR,
                                        .opcode = IBV_WC_RECV,
                                        .qp_num = index()},
                                       false);
    }
}

}  // namespace urxe
