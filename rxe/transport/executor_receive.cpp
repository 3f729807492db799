// Requests that consume a receive: sends, datagrams, and the immediate data of a write.
#include "rxe/transport/executor.h"
#include "rxe/wire/grh.h"

#include <endian.h>

namespace urxe {
namespace {

using enum Refusal::Cause;

// RoCE has no service level. Like mlx5, report the network header's type there: UCX relies on it.
constexpr std::uint8_t ipv6_header = 1;
constexpr std::uint8_t ipv4_header = 2;

}  // namespace

Outcome<> Executor::send(const Burst& burst) {
    const Header& header = burst.header;
    if (header.first) {
        target_.srqn = header.srqn;
        placed_ = 0;
    }
    auto protection = receive_protection();
    URXE_TRY(protection);
    if (!take_receive()) {
        return refuse(not_ready);
    }
    URXE_TRY(place_in_receive(*protection, burst.payload));
    if (header.extension == Extension::invalidate) [[unlikely]] {
        Status invalidated =
            protection_for(target_.srqn)->invalidate(MemoryKey(header.extension_value));
        if (!invalidated) {
            return fail_receive(access_violation, IBV_WC_MW_BIND_ERR,
                                std::move(invalidated.error().reason));
        }
    }
    return header.last ? complete_receive({.opcode = IBV_WC_RECV}, header) : Outcome<>();
}

Outcome<> Executor::datagram(const Route& route, const Burst& burst) {
    if (!take_receive()) {
        return refuse(not_ready);
    }
    const auto grh = wire::make_grh(route, burst);
    if (const std::uint32_t size = burst.payload.size(); grh.size() + size > receive_.capacity) {
        return fail_receive(
            invalid_request, IBV_WC_LOC_LEN_ERR,
            fmt::format("the buffer has {} bytes, and a UD receive needs 40 for the "
                        "GRH besides the {} of this message",
                        receive_.capacity, size));
    }
    const Protection protection = *receive_protection();
    placed_ = 0;
    URXE_TRY(place_in_receive(protection, Payload(grh)));
    URXE_TRY(place_in_receive(protection, burst.payload));
    return complete_receive({.opcode = IBV_WC_RECV,
                             .src_qp = burst.header.source.value(),
                             .wc_flags = IBV_WC_GRH,
                             .sl = route.source.is_ipv4() ? ipv4_header : ipv6_header},
                            burst.header);
}

// The buffers of an SRQ are in the SRQ's PD, which need not be the QP's.
Outcome<Protection> Executor::receive_protection() const {
    const Srq* srq = qp_.srq();
    return srq != nullptr ? Protection(srq->pd(), qp_.number()) : protection_for(target_.srqn);
}

bool Executor::take_receive() {
    if (holds_receive_) {
        return true;
    }
    if (Srq* srq = qp_.xrcd() != nullptr ? xrc_srq(target_.srqn) : qp_.srq()) {
        holds_receive_ = srq->size() > 0;
        if (holds_receive_) {
            srq->take(receive_);
        }
    } else if (!qp_.receive_queue().empty()) {
        holds_receive_ = true;
        qp_.receive_queue().take(receive_);
    }
    return holds_receive_;
}

Outcome<> Executor::place_in_receive(const Protection& protection, Payload payload) {
    const std::uint64_t total = std::uint64_t{placed_} + payload.size();
    if (total > receive_.capacity || total > limits::max_message) [[unlikely]] {
        return fail_receive(invalid_request, IBV_WC_LOC_LEN_ERR,
                            fmt::format("the buffer has {} bytes, and the message at least {}",
                                        receive_.capacity, total));
    }
    if (Status placed =
            protection.scatter(receive_.sges(), placed_, payload, qp_.shard().recent_targets());
        !placed) [[unlikely]] {
        return fail_receive(operational, IBV_WC_LOC_PROT_ERR, std::move(placed.error().reason));
    }
    placed_ += payload.size();
    return {};
}

Outcome<> Executor::complete_receive(ibv_wc wc, const Header& header) {
    wc.byte_len = placed_;
    if (header.service != Service::ud) {
        wc.src_qp = qp_.peer().value();
    }
    if (header.extension == Extension::immediate) {
        wc.wc_flags |= IBV_WC_WITH_IMM;
        wc.imm_data = htobe32(header.extension_value);
    } else if (header.extension == Extension::invalidate) {
        wc.wc_flags |= IBV_WC_WITH_INV;
        wc.invalidated_rkey = header.extension_value;
    }
    if (!push(wc, header.solicited)) [[unlikely]] {
        return refuse(operational, "its CQ has overrun");
    }
    return {};
}

tl::unexpected<Refusal> Executor::fail_receive(Refusal::Cause cause, ibv_wc_status status,
                                               std::string reason) {
    qp_.explain(fmt::format("a receive (wr_id {:#x}) failed with {}: {}", receive_.wr_id,
                            name_of(status), reason));
    qp_.shard().counters().add(Counter::error_completions);
    const bool completed = push({.status = status, .opcode = IBV_WC_RECV}, false);
    return tl::unexpected(Refusal{cause, std::move(reason), completed});
}

// Only the last packet of a write shows that it has immediate data. UC drops a write in silence,
// and keeps the receive for the next message.
tl::unexpected<Refusal> Executor::refuse_write(const Header& header, Refusal refusal) {
    if (header.extension == Extension::immediate && is_reliable(qp_.service()) && take_receive()) {
        return fail_receive(refusal.cause, IBV_WC_LOC_ACCESS_ERR, std::move(refusal.reason));
    }
    return tl::unexpected(std::move(refusal));
}

bool Executor::push(ibv_wc wc, bool solicited) {
    holds_receive_ = false;
    wc.wr_id = receive_.wr_id;
    wc.qp_num = qp_.number().value();
    if (qp_.xrcd() == nullptr) [[likely]] {
        return qp_.complete_receive(wc, solicited);
    }
    Srq* srq = xrc_srq(target_.srqn);
    return srq != nullptr && srq->complete(wc, solicited);
}

void Executor::stop() {
    if (holds_receive_) {
        std::ignore = push({.status = IBV_WC_WR_FLUSH_ERR, .opcode = IBV_WC_RECV}, false);
    }
}

}  // namespace urxe
