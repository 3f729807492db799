// Reads a capture of RoCEv2 over Ethernet, sharing no code with what it helps to test.
#pragma once

#include "rxe/wire/ip.h"

#include <bit>
#include <fstream>
#include <string>
#include <vector>

namespace urxe::test {

struct CapturedPacket {
    Route route;
    wire::UdpPorts ports;
    std::uint16_t identification = 0;
    std::vector<std::uint8_t> ip_header;
    std::vector<std::uint8_t> udp_payload;

    [[nodiscard]] Bytes bytes() const { return std::as_bytes(std::span(udp_payload)); }
};

inline CapturedPacket parse_frame(std::span<const std::uint8_t> frame) {
    const auto be16 = [](std::span<const std::uint8_t> at) {
        return static_cast<std::uint16_t>(at[0] << 8 | at[1]);
    };
    const auto ip = frame.subspan(14);
    const bool is_ipv4 = be16(frame.subspan(12)) == 0x0800;
    const auto udp = ip.subspan(is_ipv4 ? 20 : 40);
    CapturedPacket packet{.ports = {be16(udp), be16(udp.subspan(2))},
                          .ip_header = {ip.begin(), udp.begin()},
                          .udp_payload = {udp.begin() + 8, udp.begin() + be16(udp.subspan(4))}};
    if (is_ipv4) {
        packet.route = {Gid::from_ipv4(ip.subspan<12, 4>()), Gid::from_ipv4(ip.subspan<16, 4>()), 0,
                        ip[8], ip[1]};
        packet.identification = be16(ip.subspan(4));
    } else {
        packet.route = {Gid::from_ipv6(ip.subspan<8, 16>()), Gid::from_ipv6(ip.subspan<24, 16>()),
                        0, ip[7], static_cast<std::uint8_t>(be16(ip) >> 4)};
    }
    return packet;
}

inline std::vector<CapturedPacket> read_pcap(const std::string& path) {
    std::ifstream file(path, std::ios::binary);
    file.ignore(24);
    std::vector<CapturedPacket> packets;
    for (std::array<char, 16> record{}; file.read(record.data(), record.size());) {
        std::vector<std::uint8_t> frame(std::bit_cast<std::array<std::uint32_t, 4>>(record)[2]);
        file.exceptions(std::ios::failbit);
        file.read(reinterpret_cast<char*>(frame.data()), std::ssize(frame));
        file.exceptions(std::ios::goodbit);
        packets.push_back(parse_frame(frame));
    }
    return packets;
}

}  // namespace urxe::test
