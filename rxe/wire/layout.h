// The headers of a RoCEv2 packet, byte for byte (IBA 9.2, 9.3 and A17.3).
#pragma once

#include "rxe/types.h"
#include "rxe/wire/ip.h"

#include <boost/endian/arithmetic.hpp>

#include <array>
#include <cassert>
#include <cstring>

namespace urxe::wire {

// None of these is aligned, so a structure of them has no holes.
using Be16 = boost::endian::big_uint16_t;
using Be24 = boost::endian::big_uint24_t;
using Be32 = boost::endian::big_uint32_t;
using Be64 = boost::endian::big_uint64_t;
using Le32 = boost::endian::little_uint32_t;

inline constexpr std::uint8_t udp_protocol = 17;

struct Ipv4Header {
    std::uint8_t version_and_length = 0x45;
    std::uint8_t type_of_service = 0;
    Be16 total_length = 0;
    Be16 identification = 0;
    Be16 fragment = 0x4000;  // RoCEv2 requires "don't fragment"
    std::uint8_t time_to_live = 0;
    std::uint8_t protocol = udp_protocol;
    Be16 checksum = 0;
    std::array<std::uint8_t, 4> source{};
    std::array<std::uint8_t, 4> destination{};

    static Ipv4Header of(const Route& route, std::size_t packet_size) {
        Ipv4Header header{.type_of_service = route.traffic_class,
                          .total_length = static_cast<std::uint16_t>(ipv4_header_size +
                                                                     udp_header_size + packet_size),
                          .time_to_live = route.hop_limit};
        std::ranges::copy(route.source.ipv4(), header.source.begin());
        std::ranges::copy(route.destination.ipv4(), header.destination.begin());
        return header;
    }
};

struct Ipv6Header {
    static constexpr std::uint32_t version = 6U << 28;

    Be32 version_class_and_label = version;
    Be16 payload_length = 0;
    std::uint8_t next_header = udp_protocol;
    std::uint8_t hop_limit = 0;
    Gid source;
    Gid destination;

    static Ipv6Header of(const Route& route, std::size_t packet_size) {
        return {.version_class_and_label = version | std::uint32_t{route.traffic_class} << 20 |
                                           (route.flow_label & 0xfffff),
                .payload_length = static_cast<std::uint16_t>(udp_header_size + packet_size),
                .hop_limit = route.hop_limit,
                .source = route.source,
                .destination = route.destination};
    }
};

struct UdpHeader {
    Be16 source_port = 0;
    Be16 destination_port = 0;
    Be16 length = 0;
    Be16 checksum = 0;

    static UdpHeader of(UdpPorts ports, std::size_t packet_size) {
        return {.source_port = ports.source,
                .destination_port = ports.destination,
                .length = static_cast<std::uint16_t>(udp_header_size + packet_size)};
    }
};

// Base transport header
struct Bth {
    static constexpr std::uint8_t solicited_flag = 0x80;
    static constexpr unsigned pad_shift = 4;
    static constexpr std::uint8_t version_mask = 0x0f;
    static constexpr std::uint8_t backward_congestion_flag = 0x40;
    static constexpr std::uint8_t ack_request_flag = 0x80;

    std::uint8_t opcode;
    std::uint8_t flags;  // solicited event, migration, pad count, version
    Be16 pkey;
    std::uint8_t congestion;  // switches may change it
    Be24 destination;
    std::uint8_t ack_request;
    Be24 psn;
};

// Follows the BTH of a congestion notification.
struct CnpPadding {
    std::array<std::uint8_t, 16> reserved;
};

// Datagram extended transport header
struct Deth {
    Be32 qkey;
    std::uint8_t reserved;
    Be24 source;
};

struct XrcEth {
    std::uint8_t reserved;
    Be24 srqn;
};

// Flush extended transport header
struct Feth {
    static constexpr unsigned selectivity_shift = 4;
    static constexpr std::uint8_t selectivity_mask = 0x03;
    static constexpr std::uint8_t placement_mask = 0x0f;

    Be24 reserved;
    std::uint8_t selectivity_and_placement;
};

// RDMA extended transport header
struct Reth {
    Be64 address;
    Be32 rkey;
    Be32 dma_length;
};

struct AtomicEth {
    Be64 address;
    Be32 rkey;
    Be64 swap_add;
    Be64 compare;
};

// ACK extended transport header
struct Aeth {
    std::uint8_t syndrome;
    Be24 msn;
};

struct AtomicAckEth {
    Be64 original;
};

// Immediate data, or the key to invalidate
struct ExtensionEth {
    Be32 value;
};

static_assert(sizeof(Ipv4Header) == ipv4_header_size && sizeof(Ipv6Header) == ipv6_header_size &&
              sizeof(UdpHeader) == udp_header_size && sizeof(Bth) == 12 && sizeof(AtomicEth) == 28);

// Writes a header at the front of `out`, and moves `out` past it.
template <class Layout>
void put(MutableBytes& out, const Layout& header) {
    assert(out.size() >= sizeof header);
    std::memcpy(out.data(), &header, sizeof header);
    out = out.subspan(sizeof header);
}

// Reads a header from the front of `in`, and moves `in` past it.
template <class Layout>
Layout get(Bytes& in) {
    assert(in.size() >= sizeof(Layout));
    Layout header;
    std::memcpy(&header, in.data(), sizeof header);
    in = in.subspan(sizeof header);
    return header;
}

}  // namespace urxe::wire
