#include "rxe/queue/send_queue.h"

#include <endian.h>

#include <cstring>

namespace urxe {
namespace {

constexpr std::uint32_t least_inline = 64;
constexpr std::uint32_t atomic_size = 8;

// Whether the request sends the bytes of its scatter list, which may then be inline.
bool sends_data(const WorkInfo& info) {
    return info.work_class == WorkClass::message || info.operation == Operation::atomic_write;
}

bool is_atomic(const WorkInfo& info) {
    return info.operation == Operation::compare_swap || info.operation == Operation::fetch_add;
}

Status fill_datagram(SendWqe& wqe, const ibv_send_wr& wr, const SendExtras& extras) {
    if (extras.ah == nullptr) {
        return fail(EINVAL, "a UD send needs an address handle in wr.ud.ah");
    }
    wqe.details =
        DatagramAddress{extras.ah->route(), Qpn(wr.wr.ud.remote_qpn), wr.wr.ud.remote_qkey};
    return {};
}

Status fill_bind(SendWqe& wqe, const ibv_send_wr& wr, const SendExtras& extras) {
    if (extras.mw == nullptr) {
        return fail(EINVAL, "a bind needs a window");
    }
    const ibv_mw_bind_info& bind = wr.bind_mw.bind_info;
    if (extras.mr == nullptr && bind.length > 0) {
        return fail(EINVAL, "a bind of {} bytes needs an MR", bind.length);
    }
    MemoryKey region;
    if (extras.mr != nullptr) {
        // A registration earlier in the queue may change the MR's key. The handle has the new one.
        region = bind.mr != nullptr ? MemoryKey(bind.mr->lkey) : extras.mr->key();
    }
    wqe.details = BindRequest{MemoryKey(extras.mw->index(), MemoryKey(wr.bind_mw.rkey).tag()),
                              region, bind.addr, bind.length, bind.mw_access_flags};
    return {};
}

Status fill_flush(SendWqe& wqe, const SendExtras& extras) {
    if (extras.flush == nullptr) {
        return fail(EINVAL, "a flush can be posted only with ibv_wr_flush");
    }
    const FlushRequest& flush = *extras.flush;
    if (flush.placement == 0 || flush.placement > (placement_global | placement_persistent) ||
        flush.selectivity > selectivity_region || flush.length > limits::max_message) {
        return fail(EINVAL, "there is no flush of type {}, level {} and {} bytes", flush.placement,
                    flush.selectivity, flush.length);
    }
    wqe.details = flush;
    return {};
}

}  // namespace

SendQueue::SendQueue(ibv_qp_type type, const ibv_qp_cap& capabilities, const Profile& profile)
    : type_(type),
      max_sge_(std::max(capabilities.max_send_sge, 1U)),
      max_inline_(std::max<std::uint32_t>(
          {capabilities.max_inline_data, max_sge_ * std::uint32_t{sizeof(ibv_sge)}, least_inline})),
      slots_(capabilities.max_send_wr, profile.most(Cap::max_qp_wr), max_inline_) {
    // NICs round this up by different amounts, so a profile grants only what was asked for.
    if (profile.is_set()) {
        max_inline_ = capabilities.max_inline_data;
    }
}

const SendWqe* SendQueue::stage_plain(const ibv_send_wr& wr, std::uint32_t mtu) {
    if ((wr.opcode != IBV_WR_SEND && wr.opcode != IBV_WR_RDMA_WRITE) || type_ != IBV_QPT_RC ||
        wr.num_sge != 1 || wr.sg_list == nullptr ||
        (wr.send_flags & (IBV_SEND_SOLICITED | IBV_SEND_FENCE)) != 0 || is_full()) {
        return nullptr;
    }
    const ibv_sge& sge = *wr.sg_list;
    const bool is_inline = (wr.send_flags & IBV_SEND_INLINE) != 0;
    if (sge.length == 0 || sge.length > mtu || (is_inline && sge.length > max_inline_)) {
        return nullptr;
    }
    auto& wqe = *new (slots_.address(staged_++)) SendWqe;
    wqe.wr_id = wr.wr_id;
    wqe.info = &work_info(wr.opcode);
    wqe.remote_address = wr.wr.rdma.remote_addr;
    wqe.rkey = MemoryKey(wr.wr.rdma.rkey);
    wqe.length = sge.length;
    wqe.first_packet = next_packet_++;
    wqe.packets = 1;
    wqe.sge_count = is_inline ? 0 : 1;
    wqe.flags = static_cast<std::uint8_t>(wr.send_flags);
    wqe.work_class = WorkClass::message;
    wqe.executed = false;
    wqe.is_plain = true;
    if (is_inline) {
        move_bytes(reinterpret_cast<std::byte*>(&wqe + 1), {pointer_to(sge.addr), sge.length});
    } else {
        *reinterpret_cast<ibv_sge*>(&wqe + 1) = sge;
    }
    return &wqe;
}

Status SendQueue::stage(const ibv_send_wr& wr, const SendExtras& extras, unsigned mtu_shift) {
    const WorkInfo& info = work_info(wr.opcode);
    URXE_TRY(check(wr, info));

    auto& wqe = *new (slots_.address(staged_)) SendWqe;
    wqe.wr_id = wr.wr_id;
    wqe.info = &info;
    wqe.work_class = info.work_class;
    wqe.flags = static_cast<std::uint8_t>(wr.send_flags & ~IBV_SEND_INLINE);
    wqe.executed = wqe.is_plain = false;
    URXE_TRY(fill_operands(wqe, wr, extras));
    URXE_TRY(fill_data(wqe, wr));

    wqe.first_packet = next_packet_;
    if (wqe.is(WorkClass::local)) {
        wqe.packets = 0;
    } else {
        wqe.packets = wqe.length == 0 ? 1 : ((wqe.length - 1) >> mtu_shift) + 1;
    }
    next_packet_ += wqe.packets;
    ++staged_;
    return {};
}

Status SendQueue::check(const ibv_send_wr& wr, const WorkInfo& info) const {
    if ((info.qp_types >> type_ & 1) == 0) [[unlikely]] {
        return info.work_class == WorkClass::invalid
                   ? fail(EINVAL, "there is no opcode {}", static_cast<int>(wr.opcode))
                   : fail(EINVAL, "a {} QP cannot do {}", name_of(type_), info.name);
    }
    if (info.work_class != WorkClass::local) {
        if (static_cast<std::uint32_t>(wr.num_sge) > max_sge_) [[unlikely]] {
            return fail(EINVAL, "num_sge is {}, and the QP takes 0 to {}", wr.num_sge, max_sge_);
        }
        if (wr.num_sge > 0 && wr.sg_list == nullptr) [[unlikely]] {
            return fail(EINVAL, "num_sge is {}, but sg_list is null", wr.num_sge);
        }
    }
    if (is_full()) [[unlikely]] {
        return fail(ENOMEM, "the send queue is full: all of its {} slots are taken", capacity());
    }
    return {};
}

Status SendQueue::fill_operands(SendWqe& wqe, const ibv_send_wr& wr, const SendExtras& extras) {
    const WorkInfo& info = *wqe.info;
    wqe.extension_value =
        info.extension == Extension::immediate ? be32toh(wr.imm_data) : wr.invalidate_rkey;
    wqe.srqn = wr.qp_type.xrc.remote_srqn & mask24;
    wqe.remote_address = wr.wr.rdma.remote_addr;
    wqe.rkey = MemoryKey(wr.wr.rdma.rkey);
    if (type_ == IBV_QPT_UD) {
        return fill_datagram(wqe, wr, extras);
    }
    if (info.work_class == WorkClass::message) [[likely]] {
        return {};
    }
    if (is_atomic(info)) {
        const auto& atomic = wr.wr.atomic;
        wqe.rkey = MemoryKey(atomic.rkey);
        wqe.details = info.operation == Operation::fetch_add
                          ? AtomicOperands{atomic.compare_add, 0}
                          : AtomicOperands{atomic.swap, atomic.compare_add};
    } else if (wr.opcode == wr_flush) {
        return fill_flush(wqe, extras);
    } else if (wr.opcode == IBV_WR_BIND_MW) {
        return fill_bind(wqe, wr, extras);
    } else if (wr.opcode == wr_register) {
        return fill_registration(wqe, extras);
    }
    return {};
}

Status SendQueue::fill_registration(SendWqe& wqe, const SendExtras& extras) {
    if (extras.mr == nullptr || extras.registration == nullptr) {
        return fail(EINVAL, "a registration can be posted only through urxe/urxedv.h");
    }
    const auto& [list, tag, access] = *extras.registration;
    if (list.pages.size() > extras.mr->max_pages()) {
        return fail(EINVAL, "the list has {} pages, and the MR was allocated for {}",
                    list.pages.size(), extras.mr->max_pages());
    }
    pages_[staged_].assign(list.pages.begin(), list.pages.end());
    wqe.details = RegisterRequest{MemoryKey(extras.mr->index(), tag), access, list.page_shift,
                                  list.address, list.length};
    return {};
}

Status SendQueue::fill_data(SendWqe& wqe, const ibv_send_wr& wr) {
    const WorkInfo& info = *wqe.info;
    const bool has_data = info.work_class != WorkClass::local && info.operation != Operation::flush;
    const std::span sges(wr.sg_list, has_data ? static_cast<std::size_t>(wr.num_sge) : 0);
    std::uint64_t length = 0;
    for (const ibv_sge& sge : sges) {
        length += sge.length;
    }

    if ((wr.send_flags & IBV_SEND_INLINE) != 0 && sends_data(info)) {
        // An atomic write's value is part of its request, also on a QP without inline data.
        const std::uint32_t most = info.work_class == WorkClass::message
                                       ? max_inline_
                                       : std::max(max_inline_, atomic_size);
        if (length > most) [[unlikely]] {
            return fail(EINVAL, "{} bytes cannot be inline: the QP's max_inline_data is {}", length,
                        max_inline_);
        }
        wqe.flags |= IBV_SEND_INLINE;
        wqe.sge_count = 0;
        for (auto* kept = reinterpret_cast<std::byte*>(&wqe + 1); const ibv_sge& sge : sges) {
            // NOLINTNEXTLINE(performance-no-int-to-ptr)
            kept = std::copy_n(reinterpret_cast<const std::byte*>(sge.addr), sge.length, kept);
        }
    } else {
        wqe.sge_count = static_cast<std::uint8_t>(sges.size());
        for (auto* kept = reinterpret_cast<ibv_sge*>(&wqe + 1); const ibv_sge& sge : sges) {
            *kept++ = sge;
        }
    }

    // As on hardware, a wrong length is reported by the request's completion.
    if (is_atomic(info) || info.operation == Operation::atomic_write) {
        if (length < atomic_size) {
            set_fault({staged_, IBV_WC_LOC_LEN_ERR,
                       fmt::format("the buffer has {} bytes, and an atomic needs 8", length)});
        }
        length = atomic_size;
    } else if (length > limits::max_message) [[unlikely]] {
        set_fault({staged_, IBV_WC_LOC_LEN_ERR,
                   fmt::format("the message has {} bytes, and the limit is 2 GiB", length)});
        length = 0;
    }
    wqe.length = static_cast<std::uint32_t>(length);
    return {};
}

void SendQueue::abort() {
    while (staged_ != tail_) {
        next_packet_ = slots_[--staged_].first_packet;
        forget(staged_);
    }
}

void SendQueue::forget(std::uint32_t position) {
    pages_.erase(position);
    if (fault_at(position) != nullptr) {
        fault_.reset();
    }
}

void SendQueue::reset() {
    head_ = tail_ = staged_ = completions_.released = 0;
    next_packet_ = 0;
    fault_.reset();
    pages_.clear();
}

void SendQueue::set_fault(Fault fault) {
    if (!fault_ || fault.position - head_ < fault_->position - head_) {
        fault_ = std::move(fault);
    }
}

bool SendQueue::is_stuck() const {
    if (capacity() == 0 || tail_ - completions_.released < capacity()) {
        return false;
    }
    for (std::uint32_t position = tail_; position != completions_.released;) {
        if (slots_[--position].has(IBV_SEND_SIGNALED)) {
            return false;
        }
    }
    return completions_.unpolled == 0;
}

}  // namespace urxe
