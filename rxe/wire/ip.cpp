#include "rxe/wire/ip.h"

#include "rxe/wire/layout.h"

#include <bit>

namespace urxe::wire {
namespace {

// RFC 1071.
std::uint16_t checksum(const Ipv4Header& header) {
    std::uint32_t sum = 0;
    for (const Be16 word : std::bit_cast<std::array<Be16, sizeof header / 2>>(header)) {
        sum += word;
    }
    sum = (sum & 0xffff) + (sum >> 16);
    return static_cast<std::uint16_t>(~(sum + (sum >> 16)));
}

}  // namespace

void write_ip_header(const Route& route, std::size_t packet_size, MutableBytes out) {
    if (route.destination.is_ipv4()) {
        Ipv4Header header = Ipv4Header::of(route, packet_size);
        header.checksum = checksum(header);
        put(out, header);
    } else {
        put(out, Ipv6Header::of(route, packet_size));
    }
}

void write_udp_header(UdpPorts ports, std::size_t packet_size, MutableBytes out) {
    put(out, UdpHeader::of(ports, packet_size));
}

}  // namespace urxe::wire
