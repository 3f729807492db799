#include "rxe/transport/request.h"

#include "rxe/memory/protection.h"

namespace urxe {
namespace {

Status gather_data(const Qp& qp, const SendWqe& wqe, const Part& part, Gather& gather,
                   Burst& burst) {
    if (wqe.has(IBV_SEND_INLINE)) {
        burst.payload = Payload(wqe.inline_data().subspan(part.offset, part.bytes));
        return {};
    }
    const Protection protection(qp.pd(), qp.number());
    if (wqe.sge_count == 1 && part.bytes > 0) [[likely]] {
        if (const std::byte* bytes = protection.plain_local(wqe.sges().front(), 0)) {
            burst.payload = Payload(Bytes(bytes + part.offset, part.bytes));
            return {};
        }
        URXE_TRY(protection.check(wqe.sges()));
    }
    // No part of a message leaves unless all of it can.
    if (part.from == 0 && part.packets < wqe.packets) {
        URXE_TRY(protection.check(wqe.sges()));
    }
    URXE_TRY(protection.gather(wqe.sges(), part.offset, part.bytes, gather));
    burst.payload = gather.payload();
    return {};
}

Status build_message(const Qp& qp, const SendWqe& wqe, const Part& part, Gather& gather,
                     Burst& burst) {
    Header& header = burst.header;
    header.first = part.from == 0;
    header.last = part.from + part.packets == wqe.packets;
    header.packets = static_cast<std::uint16_t>(part.packets);
    if (header.last) {
        header.extension = wqe.info->extension;
        header.extension_value = header.extension == Extension::none ? 0 : wqe.extension_value;
        header.solicited = wqe.has(IBV_SEND_SOLICITED) && (header.operation == Operation::send ||
                                                           header.extension != Extension::none);
    }
    header.dma_length = wqe.length;
    return gather_data(qp, wqe, part, gather, burst);
}

Status build_rd_atomic(const Qp& qp, const SendWqe& wqe, const Part& part, Gather& gather,
                       Burst& burst) {
    Header& header = burst.header;
    header.address += part.offset;
    header.dma_length = part.bytes;
    if (header.operation == Operation::atomic_write) {
        return gather_data(qp, wqe, part, gather, burst);
    }
    if (const auto* flush = std::get_if<FlushRequest>(&wqe.details)) {
        header.dma_length = static_cast<std::uint32_t>(flush->length);
        header.placement = flush->placement;
        header.selectivity = flush->selectivity;
    } else if (const auto* operands = std::get_if<AtomicOperands>(&wqe.details)) {
        header.swap_add = operands->swap_add;
        header.compare = operands->compare;
    }
    // As on hardware, the local keys are not looked at until the answer lands.
    return {};
}

// The key's tag is the one that the request sets, so only its index is looked up.
template <class T>
Result<T*> find_own(const Qp& qp, MemoryKey key) {
    T* object = qp.device().find<T>(key.index());
    if (object == nullptr) {
        return fail(EINVAL, "the {} was freed before the request's turn", info(T::pool_kind).name);
    }
    if (&object->pd() != &qp.pd()) {
        return fail(EINVAL, "the {} belongs to another PD than the QP", info(T::pool_kind).name);
    }
    return object;
}

Status execute(Qp& qp, std::uint32_t position) {
    const SendWqe& wqe = qp.send_queue()[position];
    if (const auto* bind = std::get_if<BindRequest>(&wqe.details)) {
        auto window = find_own<Mw>(qp, bind->window);
        URXE_TRY(window);
        return (*window)->bind(*bind, qp.number());
    }
    if (const auto* request = std::get_if<RegisterRequest>(&wqe.details)) {
        auto region = find_own<Mr>(qp, request->key);
        URXE_TRY(region);
        const PageList list{qp.send_queue().pages_at(position), request->page_shift,
                            request->address, request->length};
        return (*region)->register_pages(request->key.tag(), list, request->access);
    }
    return Protection(qp.pd(), qp.number()).invalidate(MemoryKey(wqe.extension_value));
}

}  // namespace

bool build_request(Qp& qp, const SendWqe& wqe, std::uint32_t position, const Part& part,
                   Gather& gather, Burst& burst) {
    Header& header = burst.header;
    header.service = qp.service();
    header.operation = wqe.info->operation;
    header.destination = qp.peer();
    header.mtu = static_cast<std::uint16_t>(qp.mtu());
    if (header.operation != Operation::send) {
        header.address = wqe.remote_address;
        header.rkey = wqe.rkey;
    }
    if (header.service == Service::xrc) {
        header.srqn = wqe.srqn;
    }
    Status built = wqe.is(WorkClass::message) ? build_message(qp, wqe, part, gather, burst)
                                              : build_rd_atomic(qp, wqe, part, gather, burst);
    if (!built) [[unlikely]] {
        qp.send_queue().set_fault({position, IBV_WC_LOC_PROT_ERR, std::move(built.error().reason)});
    }
    return built.has_value();
}

bool execute_local_request(Qp& qp, std::uint32_t position) {
    Status executed = execute(qp, position);
    if (!executed) {
        // The specification's "memory management operation error".
        qp.send_queue().set_fault(
            {position, IBV_WC_MW_BIND_ERR, std::move(executed.error().reason)});
    }
    return executed.has_value();
}

}  // namespace urxe
