// What a profile forbids in the work requests of a QP, and in its peer's.
#include "rxe/device.h"
#include "rxe/qp.h"

#include <algorithm>
#include <span>
#include <string_view>
#include <utility>

namespace urxe {
namespace {

Cap odp_caps_of(Service service) {
    switch (service) {
        case Service::rc: return Cap::rc_odp_caps;
        case Service::uc: return Cap::uc_odp_caps;
        case Service::ud: return Cap::ud_odp_caps;
        default: return Cap::xrc_odp_caps;
    }
}

struct OdpFlag {
    std::uint32_t bit;
    std::string_view name;
};

OdpFlag odp_flag_for(Operation operation) {
    switch (operation) {
        case Operation::send: return {IBV_ODP_SUPPORT_SEND, "SUPPORT_SEND"};
        case Operation::read: return {IBV_ODP_SUPPORT_READ, "SUPPORT_READ"};
        case Operation::compare_swap:
        case Operation::fetch_add: return {IBV_ODP_SUPPORT_ATOMIC, "SUPPORT_ATOMIC"};
        default: return {IBV_ODP_SUPPORT_WRITE, "SUPPORT_WRITE"};
    }
}

// For any request that has an answer.
ibv_wr_opcode opcode_of(Operation operation) {
    switch (operation) {
        case Operation::compare_swap: return IBV_WR_ATOMIC_CMP_AND_SWP;
        case Operation::fetch_add: return IBV_WR_ATOMIC_FETCH_AND_ADD;
        case Operation::atomic_write: return wr_atomic_write;
        case Operation::flush: return wr_flush;
        default: return IBV_WR_RDMA_READ;
    }
}

// Empty for a list that the queue will refuse.
std::span<const ibv_sge> sges_of(const auto& wr, std::uint32_t most) {
    const auto count = static_cast<std::uint32_t>(wr.num_sge);
    return {wr.sg_list, wr.sg_list != nullptr && count <= most ? count : 0};
}

Status check_paging(const Qp& qp, std::span<const ibv_sge> sges, OdpFlag flag) {
    const auto is_on_demand = [&](const ibv_sge& sge) {
        const Mr* mr = qp.device().find<Mr>(MemoryKey(sge.lkey).index());
        return mr != nullptr && (mr->spec().access & IBV_ACCESS_ON_DEMAND) != 0;
    };
    if (std::ranges::none_of(sges, is_on_demand)) {
        return {};
    }
    return qp.device().profile().require(odp_caps_of(qp.service()), flag.bit, flag.name,
                                         "a buffer with on-demand paging");
}

// Drivers answer any bad work request with EINVAL.
Status as_invalid(Status status) {
    if (!status) {
        status.error().code = EINVAL;
    }
    return status;
}

}  // namespace

Status Qp::stage_under_profile(const ibv_send_wr& wr, const SendExtras& extras) {
    const Profile& profile = device().profile();
    const WorkInfo& work = work_info(wr.opcode);
    URXE_TRY(as_invalid(profile.require_opcode(wr.opcode)));

    const bool has_data =
        work.work_class == WorkClass::message || work.work_class == WorkClass::rd_atomic;
    const auto sges = sges_of(wr, has_data && wr.opcode != wr_flush ? send_queue_.max_sge() : 0);
    std::uint64_t length = 0;
    for (const ibv_sge& sge : sges) {
        length += sge.length;
    }
    // Some drivers leave max_sge_rd at 0, and mean max_sge.
    if (wr.opcode == IBV_WR_RDMA_READ && profile[Cap::max_sge_rd] != 0) {
        URXE_TRY(profile.check(Cap::max_sge_rd, "num_sge of a read", sges.size()));
    }
    if ((wr.send_flags & IBV_SEND_INLINE) == 0 || work.work_class != WorkClass::message) {
        URXE_TRY(as_invalid(check_paging(*this, sges, odp_flag_for(work.operation))));
    } else if (length > send_queue_.max_inline()) {
        return fail(EINVAL,
                    "{} bytes cannot be inline: the QP asked for max_inline_data {}, and the "
                    "profile {} grants no more",
                    length, send_queue_.max_inline(), profile.name);
    }

    URXE_TRY(stage(wr, extras));
    if (Status fits = profile.check(Cap::max_msg_sz, "the message's length", length); !fits) {
        send_queue_.set_fault(
            {send_queue_.last_staged(), IBV_WC_LOC_LEN_ERR, std::move(fits.error().reason)});
    }
    watch_read_depth();
    return {};
}

Status Qp::check_under_profile(const ibv_recv_wr& wr) const {
    return as_invalid(check_paging(*this, sges_of(wr, receive_queue_.max_sge()),
                                   {IBV_ODP_SUPPORT_RECV, "SUPPORT_RECV"}));
}

void Qp::watch_read_depth() {
    const std::uint32_t newest = send_queue_.last_staged();
    const SendWqe& wqe = send_queue_[newest];
    if (!wqe.is(WorkClass::rd_atomic) || wqe.has(IBV_SEND_FENCE) || newest != send_queue_.head() ||
        !device().port().index_of(route_.destination)) {
        return;
    }
    Qp* responder = device().find<Qp>(peer().value());
    if (responder == nullptr) {
        return;
    }
    const unsigned room = responder->attributes_.max_dest_rd_atomic;
    if (room == 0 || room >= attributes_.max_rd_atomic) {
        return;
    }
    unsigned unpolled = 0;
    for (std::uint32_t at = newest; at != send_queue_.completions().released && unpolled < room;) {
        const SendWqe& earlier = send_queue_[--at];
        if (earlier.is(WorkClass::rd_atomic) && (signal_all_ || earlier.has(IBV_SEND_SIGNALED))) {
            ++unpolled;
        }
        if (earlier.has(IBV_SEND_FENCE)) {
            break;
        }
    }
    if (unpolled == room) {
        responder->has_excess_reads_.store(true, std::memory_order_relaxed);
    }
}

Status Qp::admit(Operation operation, std::size_t unanswered) {
    const Profile& profile = device().profile();
    URXE_TRY(profile.require_opcode(opcode_of(operation)));
    if (!is_excess(unanswered)) {
        return {};
    }
    const unsigned agreed = attributes_.max_dest_rd_atomic;
    if (agreed != 0 && !std::exchange(told_of_excess_reads_, true)) {
        context().events().mistake(*this, fmt::format("QP {} got more reads and atomics at once "
                                                      "than its max_dest_rd_atomic, {}: its peer's "
                                                      "max_rd_atomic must not be larger",
                                                      number(), agreed));
    }
    if (profile.is_set() || agreed == 0 || unanswered >= limits::max_rd_atomic) {
        return fail(EINVAL, "too many reads and atomics at once: max_dest_rd_atomic is {}{}{}",
                    agreed, profile.is_set() ? ", and that binds under the profile " : "",
                    profile.name);
    }
    return {};
}

}  // namespace urxe
