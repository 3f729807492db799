// What the IP header says about a packet.
#pragma once

#include "rxe/gid.h"

#include <cstdint>

namespace urxe {

inline constexpr std::uint16_t roce_udp_port = 4791;

// Both addresses are of one family.
struct Route {
    Gid source;
    Gid destination;
    std::uint32_t flow_label = 0;
    std::uint8_t hop_limit = 64;
    std::uint8_t traffic_class = 0;

    // The low bits of the traffic class are those of ECN (RFC 3168).
    static constexpr std::uint8_t ecn_capable = 2;
    static constexpr std::uint8_t ecn_marked = 3;
    [[nodiscard]] std::uint8_t ecn() const { return traffic_class & ecn_marked; }
    void set_ecn(std::uint8_t bits) {
        traffic_class = static_cast<std::uint8_t>((traffic_class & ~ecn_marked) | bits);
    }

    bool operator==(const Route&) const = default;
};

}  // namespace urxe
