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

    bool operator==(const Route&) const = default;
};

}  // namespace urxe
