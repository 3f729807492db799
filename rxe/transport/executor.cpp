// Requests that name their memory: writes, reads, atomics and flushes.
#include "rxe/transport/executor.h"

#include <atomic>

namespace urxe {
namespace {

using enum Refusal::Cause;

constexpr std::uint32_t word_size = 8;

}  // namespace

Srq* Executor::xrc_srq(std::uint32_t srqn) const {
    Srq* srq = qp_.device().find<Srq>(srqn);
    const bool is_in_domain = srq != nullptr && srq->xrcd() != nullptr &&
                              srq->xrcd()->identity() == qp_.xrcd()->identity();
    return is_in_domain ? srq : nullptr;
}

// On XRC, the SRQ that a request names lends it its PD.
Outcome<Protection> Executor::protection_for(std::uint32_t srqn) const {
    if (qp_.xrcd() == nullptr) [[likely]] {
        return Protection(qp_.pd(), qp_.number());
    }
    if (const Srq* srq = xrc_srq(srqn)) {
        return Protection(srq->pd(), qp_.number());
    }
    return refuse(invalid_request, "there is no SRQ {:#x} in the QP's XRC domain", srqn);
}

Outcome<Place> Executor::locate(const RemoteRange& range, unsigned rights) const {
    if (const unsigned missing = rights & ~qp_.attributes().qp_access_flags; missing != 0)
        [[unlikely]] {
        return refuse(invalid_request, "the QP's qp_access_flags lack {}", access_names(missing));
    }
    if (range.length > limits::max_message) [[unlikely]] {
        return refuse(invalid_request, "{} bytes are more than a message can have", range.length);
    }
    auto protection = protection_for(range.srqn);
    URXE_TRY(protection);
    // No key is checked for no bytes (IBA C9-88).
    if (range.length == 0) {
        return Place{};
    }
    auto place = protection->remote(range.rkey, range.address, range.length, rights);
    if (!place) [[unlikely]] {
        return refuse(access_violation, std::move(place.error().reason));
    }
    return Place{place->storage, place->offset};
}

Outcome<> Executor::write(const Burst& burst) {
    const Header& header = burst.header;
    const std::uint32_t size = burst.payload.size();
    if (header.first) {
        // By fields, here and in `locate`: a wide copy of what was just stored in parts stalls.
        target_.address = header.address;
        target_.rkey = header.rkey;
        target_.length = header.dma_length;
        target_.srqn = header.srqn;
        placed_ = 0;
    }
    const std::uint32_t left = target_.length - placed_;
    if (header.last ? size != left : size >= left) [[unlikely]] {
        return refuse(invalid_request, "a write of {} bytes has packets with {}{}", target_.length,
                      header.last ? "" : "more than ", std::uint64_t{placed_} + size);
    }
    // Checked to the message's end, so that a write that does not fit changes nothing.
    auto place = locate({target_.address + placed_, target_.rkey, left, target_.srqn},
                        IBV_ACCESS_REMOTE_WRITE);
    if (!place) [[unlikely]] {
        return refuse_write(header, std::move(place.error()));
    }
    const bool has_immediate = header.extension == Extension::immediate;
    if (has_immediate && !take_receive()) {
        return refuse(not_ready);
    }
    if (Payload payload = burst.payload; size > 0) {
        if (Status written =
                place->storage->write(place->offset, size, payload, qp_.shard().recent_targets());
            !written) [[unlikely]] {
            return refuse_write(header, {access_violation, std::move(written.error().reason)});
        }
    }
    placed_ += size;
    return has_immediate ? complete_receive({.opcode = IBV_WC_RECV_RDMA_WITH_IMM}, header)
                         : Outcome<>();
}

Outcome<> Executor::check_read(const RemoteRange& range) const {
    URXE_TRY(locate(range, IBV_ACCESS_REMOTE_READ));
    return {};
}

Outcome<> Executor::read(const RemoteRange& range, Gather& gather) const {
    auto place = locate(range, IBV_ACCESS_REMOTE_READ);
    URXE_TRY(place);
    if (Status read = place->storage->read(place->offset, range.length, gather); !read)
        [[unlikely]] {
        return refuse(access_violation, std::move(read.error().reason));
    }
    return {};
}

Outcome<std::uint64_t> Executor::update_word(const Header& header, unsigned rights,
                                             WordUpdate update) const {
    if (header.address % word_size != 0) {
        return refuse(invalid_request, "an atomic's address {:#x} is not aligned to 8 bytes",
                      header.address);
    }
    auto place = locate({header.address, header.rkey, word_size, header.srqn}, rights);
    URXE_TRY(place);
    auto word = place->storage->update(place->offset, update);
    if (!word) {
        return refuse(word.error().code == EINVAL ? invalid_request : access_violation,
                      std::move(word.error().reason));
    }
    return *word;
}

Outcome<std::uint64_t> Executor::atomic(const Header& header) const {
    using enum WordUpdate::Type;
    return update_word(header, IBV_ACCESS_REMOTE_ATOMIC,
                       {header.operation == Operation::fetch_add ? add : compare_and_swap,
                        header.swap_add, header.compare});
}

Outcome<> Executor::atomic_write(const Burst& burst) const {
    if (burst.payload.size() != word_size || burst.header.dma_length != word_size) {
        return refuse(invalid_request, "an atomic write has {} bytes, not 8", burst.payload.size());
    }
    std::uint64_t value = 0;
    Payload(burst.payload).copy_to(std::as_writable_bytes(std::span(&value, 1)));
    URXE_TRY(update_word(burst.header, IBV_ACCESS_REMOTE_WRITE, {WordUpdate::Type::swap, value}));
    return {};
}

// Earlier writes are in memory already, so only the rights are left to check. No region can have
// the right to a persistent flush.
Outcome<> Executor::flush(const Header& header) const {
    if (header.placement == 0 || header.placement > (placement_global | placement_persistent) ||
        header.selectivity > selectivity_region) {
        return refuse(invalid_request, "there is no flush of type {} and level {}",
                      header.placement, header.selectivity);
    }
    const unsigned rights =
        ((header.placement & placement_global) != 0 ? access_flush_global : 0) |
        ((header.placement & placement_persistent) != 0 ? access_flush_persistent : 0);
    auto protection = protection_for(header.srqn);
    URXE_TRY(protection);
    auto grant = protection->grant(header.rkey, "rkey");
    const bool is_whole = grant && header.selectivity == selectivity_region;
    auto place = protection->remote(header.rkey, is_whole ? (*grant)->address : header.address,
                                    is_whole ? 0 : header.dma_length, rights);
    return place ? Outcome<>() : refuse(access_violation, std::move(place.error().reason));
}

}  // namespace urxe
