#include "rxe/port.h"

#include "rxe/wire/packet.h"

#include <bit>

namespace urxe {

std::uint32_t roce_mtu_for(std::uint32_t interface_mtu) {
    constexpr std::uint32_t ipv6_and_udp_headers = 40 + 8;
    constexpr std::uint32_t largest_rdma_headers = 12 + 4 + 16 + 4;  // BTH, XRCETH, RETH, ImmDt
    constexpr std::uint32_t overhead =
        ipv6_and_udp_headers + largest_rdma_headers + wire::icrc_size;
    return std::bit_floor(std::clamp(interface_mtu, 256 + overhead, 4096 + overhead) - overhead);
}

}  // namespace urxe
