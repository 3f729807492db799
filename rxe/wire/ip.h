// The IP and UDP headers around a packet. The kernel writes the real ones; these are for the
// places that show them: the GRH and captures.
#pragma once

#include "rxe/types.h"
#include "rxe/wire/route.h"

namespace urxe::wire {

inline constexpr std::size_t ipv4_header_size = 20;
inline constexpr std::size_t ipv6_header_size = 40;
inline constexpr std::size_t udp_header_size = 8;

struct UdpPorts {
    std::uint16_t source = 0;
    std::uint16_t destination = roce_udp_port;

    bool operator==(const UdpPorts&) const = default;
};

inline std::size_t ip_header_size(const Route& route) {
    return route.destination.is_ipv4() ? ipv4_header_size : ipv6_header_size;
}

// `packet_size` is the UDP payload. An IPv4 header gets identification 0 and a valid checksum.
void write_ip_header(const Route& route, std::size_t packet_size, MutableBytes out);

// With checksum 0, which RoCEv2 allows on IPv6 too.
void write_udp_header(UdpPorts ports, std::size_t packet_size, MutableBytes out);

}  // namespace urxe::wire
