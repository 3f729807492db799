#include "rxe/wire/grh.h"
#include "rxe/wire/packet.h"
#include "tests/catch.h"
#include "tests/rxe/wire/bursts.h"
#include "tests/rxe/wire/pcap.h"

namespace urxe::test {
namespace {

std::vector<CapturedPacket> capture(const std::string& name) {
    std::vector<CapturedPacket> packets = read_pcap(URXE_CAPTURES "/" + name + ".pcap");
    REQUIRE(!packets.empty());
    return packets;
}

TEST_CASE("every packet of the kernel driver decodes, verifies, and encodes to the same bytes") {
    const std::string name = GENERATE(
        "cm-rping", "cm-rping-ipv6", "cm-udaddy", "rc-atomic-cmp-swap", "rc-atomic-fetch-add",
        "rc-read", "rc-send", "rc-write", "uc-send", "uc-write", "ud-multicast", "ud-send");
    CAPTURE(name);
    for (const CapturedPacket& packet : capture(name)) {
        const wire::Icrc icrc(packet.route, packet.ports, packet.bytes().size());
        CHECK(icrc.verify(packet.bytes(), packet.identification));
        CHECK(icrc.verify(packet.bytes(), packet.identification ^ 0x5a5a));

        const std::optional<Burst> burst = wire::decode(packet.bytes());
        REQUIRE(burst);
        wire::Encoder encoder(*burst);
        ByteVector encoded(encoder.next_size());
        encoder.write_next(encoded, icrc, packet.identification);
        CHECK(encoder.done());
        CHECK(std::ranges::equal(encoded, packet.bytes()));
    }
}

TEST_CASE("a datagram's fields are read from their places") {
    const CapturedPacket packet = capture("ud-send").front();
    const Burst burst = wire::decode(packet.bytes()).value();
    CHECK(burst.header == Header{.service = Service::ud,
                                 .destination = Qpn(0x18),
                                 .psn = Psn(0xa9d89d),
                                 .qkey = 0x11111111,
                                 .source = Qpn(0x18)});
    CHECK(bytes_of(burst.payload) == ByteVector(501, std::byte{0x7b}));
}

TEST_CASE("an IPv6 datagram's GRH is its IP header") {
    const CapturedPacket packet = capture("cm-rping-ipv6").front();
    const auto grh = wire::make_grh(packet.route, wire::decode(packet.bytes()).value());
    CHECK(std::ranges::equal(grh, std::as_bytes(std::span(packet.ip_header))));
}

TEST_CASE("an IPv4 datagram's GRH ends with its IP header, with a checksum that holds") {
    const CapturedPacket packet = capture("ud-send").front();
    const auto grh = std::bit_cast<std::array<std::uint8_t, 40>>(
        wire::make_grh(packet.route, wire::decode(packet.bytes()).value()));

    std::vector<std::uint8_t> expected(20);
    expected.insert(expected.end(), packet.ip_header.begin(), packet.ip_header.end());
    for (const int identification_or_checksum : {24, 25, 30, 31}) {
        expected[identification_or_checksum] = grh[identification_or_checksum];
    }
    CHECK(std::ranges::equal(grh, expected));

    unsigned sum = 0;
    for (std::size_t index = 20; index < grh.size(); index += 2) {
        sum += grh[index] << 8 | grh[index + 1];
    }
    CHECK(sum % 0xffff == 0);
}

}  // namespace
}  // namespace urxe::test
