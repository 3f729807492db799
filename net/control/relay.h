// The requests for shared XRC targets, as they pass through the broker.
#pragma once

#include "rxe/wire/burst.h"

#include <algorithm>

namespace urxe::broker {

// The most payload in one message.
inline constexpr std::uint32_t max_relayed_bytes = 32 * 1024;

// Whether this is an XRC request that valid packets could carry.
[[nodiscard]] bool is_relayable(const Burst& burst);

// Hands `take` the burst in parts that fit a message each.
void cut_for_relay(const Burst& burst, auto take) {
    if (burst.payload.size() <= max_relayed_bytes) {
        take(burst);
        return;
    }
    const std::uint32_t step = max_relayed_bytes / burst.header.mtu;
    for (std::uint32_t from = 0; from < burst.header.packets; from += step) {
        take(burst.slice(from, std::min(step, burst.header.packets - from)));
    }
}

}  // namespace urxe::broker
