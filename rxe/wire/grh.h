// The global route header, as the receiver of a datagram sees it.
#pragma once

#include "rxe/wire/burst.h"
#include "rxe/wire/route.h"

#include <array>

namespace urxe::wire {

inline constexpr std::size_t grh_size = 40;

// What begins a UD receive buffer (IBA A17.4.5.2): the packet's IPv6 header, or 20 bytes of zeros
// and its IPv4 header.
std::array<std::byte, grh_size> make_grh(const Route& route, const Burst& burst);

}  // namespace urxe::wire
