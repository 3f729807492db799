// Carries out one send request, or a part of one: what all services' requesters have in common.
#pragma once

#include "rxe/device.h"
#include "rxe/qp.h"

namespace urxe {

// A burst is no larger than a receiver takes at once.
inline constexpr std::uint32_t max_burst_packets = 64;

// Of a connected QP, as far as its path allows now.
inline std::uint32_t packets_for_path(const Qp& qp) {
    return std::min(max_burst_packets, qp.path().burst_limit() >> qp.mtu_shift());
}

// One of more than a burst, whose responses the peer paces.
inline bool is_long_read(const SendWqe& wqe) {
    return wqe.is(WorkClass::rd_atomic) && wqe.length > max_burst_bytes;
}

// A run of one request's packets. For a read, these are the packets of its response.
struct Part {
    std::uint32_t from;
    std::uint32_t packets;
    std::uint32_t offset;
    std::uint32_t bytes;

    static Part of(const SendWqe& wqe, std::uint32_t from, std::uint32_t packets,
                   unsigned mtu_shift) {
        const std::uint32_t offset = from << mtu_shift;
        return {from, packets, offset, std::min(packets << mtu_shift, wqe.length - offset)};
    }
    static Part rest_of(const SendWqe& wqe, std::uint64_t packet, unsigned mtu_shift) {
        const auto from = static_cast<std::uint32_t>(packet - wqe.first_packet);
        return of(wqe, from, wqe.packets - from, mtu_shift);
    }

    // In the window.
    [[nodiscard]] std::uint64_t cost(const SendWqe& wqe) const {
        return is_long_read(wqe) ? CongestionWindow::cost(1, 0)
                                 : CongestionWindow::cost(packets, bytes);
    }
};

// Fills in all of the burst but its PSN, its AckReq bit and a datagram's address. A key that fails
// becomes the fault of the request, which is at `position`, and the result is false.
[[nodiscard]] bool build_request(Qp& qp, const SendWqe& wqe, std::uint32_t position,
                                 const Part& part, Gather& gather, Burst& burst);

// A bind, an invalidation or a registration. A failure becomes the request's fault.
[[nodiscard]] bool execute_local_request(Qp& qp, std::uint32_t position);

// An invalidation waits for all earlier requests, whose retransmissions may still need the key.
inline bool must_run_alone(const SendWqe& wqe) {
    return wqe.is(WorkClass::local) && wqe.info->completion == IBV_WC_LOCAL_INV;
}

}  // namespace urxe
