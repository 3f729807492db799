#include "rxe/wire/icrc.h"

#include "base/speed.h"
#include "rxe/wire/crc.h"
#include "rxe/wire/layout.h"
#include "rxe/wire/packet.h"
#include "rxe/wire/polynomial.h"

#include <cstddef>

namespace urxe::wire {
namespace {

// A CRC is linear: to change two bytes changes it by those bytes times x^(bits from there to the
// end). So the identification can be added afterwards, and found by a division.
constexpr unsigned bits_from_identification_to_bth =
    8 * (sizeof(Ipv4Header) - offsetof(Ipv4Header, identification) + sizeof(UdpHeader));

// What each value of the identification's first and second byte adds to the CRC at the BTH.
constexpr auto identification_terms = [] {
    constexpr std::uint32_t factor =
        polynomial::advance(polynomial::one, bits_from_identification_to_bth);
    std::array<std::array<std::uint32_t, 256>, 2> terms{};
    for (std::uint32_t byte = 0; byte < 256; ++byte) {
        terms[0][byte] = polynomial::multiply(byte, factor);
        terms[1][byte] = polynomial::multiply(byte << 8, factor);
    }
    return terms;
}();

// By the number of 32-bit words before the ICRC: what carries a change back to the identification.
constexpr auto rewinders = [] {
    std::array<std::uint32_t, max_packet_size / 4> factors{};
    std::uint32_t factor = polynomial::rewind(polynomial::one, bits_from_identification_to_bth);
    for (std::uint32_t& entry : factors) {
        entry = factor;
        factor = polynomial::rewind(factor, 32);
    }
    return factors;
}();

// The fields that a router may change count as all ones, and so does InfiniBand's local route
// header, which RoCE lacks.
template <class IpHeader>
struct PseudoHeader {
    Be64 local_route_header = ~std::uint64_t{0};
    IpHeader ip;
    UdpHeader udp;
};

template <class IpHeader>
std::uint32_t crc_of(const IpHeader& ip, UdpHeader udp) {
    udp.checksum = 0xffff;
    const PseudoHeader<IpHeader> header{.ip = ip, .udp = udp};
    return crc32(0, std::as_bytes(std::span(&header, 1)));
}

}  // namespace

bool has_packet_size(std::size_t size) {
    return size >= sizeof(Bth) + icrc_size && size <= max_packet_size && size % 4 == 0;
}

Icrc::Icrc(const Route& route, UdpPorts ports, std::size_t packet_size)
    : is_ipv4_(route.destination.is_ipv4()) {
    const UdpHeader udp = UdpHeader::of(ports, packet_size);
    if (is_ipv4_) {
        Ipv4Header ip = Ipv4Header::of(route, packet_size);
        ip.type_of_service = ip.time_to_live = 0xff;
        ip.checksum = 0xffff;
        seed_ = crc_of(ip, udp);
    } else {
        Ipv6Header ip = Ipv6Header::of(route, packet_size);
        ip.version_class_and_label = Ipv6Header::version | 0x0fffffff;
        ip.hop_limit = 0xff;
        seed_ = crc_of(ip, udp);
    }
}

std::uint32_t Icrc::begin(Bytes start, std::uint16_t identification) const {
    std::uint32_t crc = seed_;
    if (is_ipv4_) {
        crc ^= identification_terms[0][identification >> 8] ^
               identification_terms[1][identification & 0xff];
    }
    auto bth = get<Bth>(start);
    bth.congestion = 0xff;
    return crc32(crc32(crc, std::as_bytes(std::span(&bth, 1))), start);
}

void Icrc::seal(MutableBytes packet, std::uint16_t identification) const {
    MutableBytes field = packet.last(icrc_size);
    put(field, Le32(begin(packet.first(packet.size() - icrc_size), identification)));
}

URXE_HOT bool Icrc::verify(Bytes packet, std::uint16_t likely_identification) const {
    if (!has_packet_size(packet.size())) {
        return false;
    }
    const Bytes covered = packet.first(packet.size() - icrc_size);
    Bytes field = packet.last(icrc_size);
    const std::uint32_t difference = get<Le32>(field) ^ begin(covered, likely_identification);
    return difference == 0 ||
           (is_ipv4_ && polynomial::multiply(difference, rewinders[covered.size() / 4]) <= 0xffff);
}

void RecentIcrcs::set_flow(const Route& route, UdpPorts ports) {
    if (route.source != route_.source || route.destination != route_.destination ||
        ports != ports_) {
        route_ = route;
        ports_ = ports;
        entries_ = {};
    }
}

}  // namespace urxe::wire
