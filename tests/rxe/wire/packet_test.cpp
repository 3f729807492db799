#include "rxe/wire/packet.h"
#include "rxe/wire/joiner.h"
#include "tests/catch.h"
#include "tests/rxe/wire/bursts.h"

namespace urxe::test {
namespace {

Route route() {
    return route_between("192.0.2.1", "192.0.2.2");
}

std::vector<ByteVector> encode(const Burst& burst, const Route& via = route()) {
    std::vector<ByteVector> packets;
    for (wire::Encoder encoder(burst); !encoder.done();) {
        ByteVector& packet = packets.emplace_back(encoder.next_size());
        encoder.write_next(packet, wire::Icrc(via, {}, packet.size()));
    }
    return packets;
}

std::string hex_before_icrc(const Burst& burst) {
    const ByteVector packet = encode(burst).front();
    std::string text;
    for (std::size_t index = 0; index < packet.size() - wire::icrc_size; ++index) {
        text += fmt::format("{}{:02x}", index > 0 && index % 4 == 0 ? " " : "",
                            static_cast<unsigned>(packet[index]));
    }
    return text;
}

TEST_CASE("exactly the opcodes of RC, UC, UD, XRC and the CNP are known") {
    for (unsigned value = 0; value < 256; ++value) {
        const unsigned code = value & 0x1f;
        const bool is_reliable =
            (value >> 5 == 0 || value >> 5 == 5) &&
            (code <= 0x14 || code == 0x16 || code == 0x17 || code == 0x1c || code == 0x1d);
        const bool is_known = is_reliable || (value >= 0x20 && value <= 0x2b) || value == 0x64 ||
                              value == 0x65 || value == 0x81;
        CAPTURE(value);
        const wire::Opcode* opcode = wire::find_opcode(static_cast<std::uint8_t>(value));
        REQUIRE((opcode != nullptr) == is_known);
        if (is_known) {
            CHECK(wire::find_opcode(opcode->service, opcode->operation, opcode->position,
                                    opcode->extension) == opcode);
        }
    }
}

TEST_CASE("a congestion notification has BECN set, and 16 bytes of zeros") {
    const Burst burst{
        {.operation = Operation::congestion_notification, .destination = Qpn(0x010203)}};
    wire::Encoder encoder(burst);
    ByteVector packet(encoder.next_size(), std::byte{0xee});
    encoder.write_next(packet, wire::Icrc(route_between("::1", "::1"), {}, packet.size()));
    REQUIRE(packet.size() == 32);
    const std::array<std::uint8_t, 28> expected{0x81, 0, 0xff, 0xff, 0x40, 1, 2, 3};
    CHECK(std::ranges::equal(Bytes(packet).first(28), std::as_bytes(std::span(expected))));
    CHECK(wire::decode(packet).value().header == burst.header);
}

TEST_CASE("the headers that no capture shows are laid out as the specification has them") {
    Header header{.destination = Qpn(0x010203),
                  .psn = Psn(0x040506),
                  .placement = 2,
                  .selectivity = 1,
                  .address = 0x1112131415161718,
                  .rkey = MemoryKey(0x21222324),
                  .dma_length = 8,
                  .extension_value = 0x31323334,
                  .msn = 0x414243,
                  .srqn = 0x515253};
    const ByteVector data(8, std::byte{0xdd});

    SECTION("an XRC write with immediate data, padded") {
        header.service = Service::xrc;
        header.operation = Operation::write;
        header.extension = Extension::immediate;
        header.solicited = header.ack_request = true;
        CHECK(hex_before_icrc({header, Payload(data).first(1)}) ==
              "abb0ffff 00010203 80040506 00515253 11121314 15161718 21222324 00000008 31323334 "
              "dd000000");
    }
    SECTION("an XRC acknowledge, which has no XRCETH") {
        header.service = Service::xrc;
        header.operation = Operation::acknowledge;
        header.syndrome = Syndrome::rnr_nak(12);
        CHECK(hex_before_icrc({header}) == "b100ffff 00010203 00040506 2c414243");
    }
    SECTION("a send with invalidate") {
        header.extension = Extension::invalidate;
        CHECK(hex_before_icrc({header}) == "1700ffff 00010203 00040506 31323334");
    }
    SECTION("a flush") {
        header.operation = Operation::flush;
        CHECK(hex_before_icrc({header}) ==
              "1c00ffff 00010203 00040506 00000012 11121314 15161718 21222324 00000008");
    }
    SECTION("an atomic write") {
        header.operation = Operation::atomic_write;
        CHECK(hex_before_icrc({header, Payload(data)}) ==
              "1d00ffff 00010203 00040506 11121314 15161718 21222324 00000008 dddddddd dddddddd");
    }
}

TEST_CASE("random bytes are refused, or decode to what encodes to the same meaning") {
    std::size_t accepted = 0;
    for (unsigned seed = 1; seed < 20000; ++seed) {
        ByteVector bytes = random_bytes(seed % 67, seed * 7919);
        if (bytes.size() > 1) {
            bytes[1] &= std::byte{0xf0};
        }
        if (const std::optional<Burst> burst = wire::decode(bytes)) {
            ++accepted;
            const ByteVector again = encode(*burst).front();
            const Burst copy = wire::decode(again).value();
            REQUIRE((again.size() == bytes.size() && copy.header == burst->header &&
                     bytes_of(copy.payload) == bytes_of(burst->payload)));
        }
    }
    CHECK(accepted > 100);
}

TEST_CASE("a packet with a wrong length or version is refused") {
    const auto refuses = [](Operation operation, std::size_t payload_size, auto damage) {
        const ByteVector data(payload_size);
        ByteVector packet = encode(message(operation, Qpn(2), Psn(0), data, 4096)).front();
        REQUIRE(wire::decode(packet));
        damage(packet);
        return !wire::decode(packet);
    };
    const auto grow = [](int bytes) {
        return [bytes](ByteVector& packet) { packet.resize(packet.size() + bytes); };
    };
    const auto set_flags = [](std::uint8_t flags) {
        return [flags](ByteVector& packet) { packet[1] = std::byte{flags}; };
    };

    CHECK(refuses(Operation::write, 0, grow(-4)));
    CHECK(refuses(Operation::send, 8, grow(1)));
    CHECK(refuses(Operation::send, 4096, grow(4)));
    CHECK(refuses(Operation::read, 0, grow(4)));
    CHECK(refuses(Operation::acknowledge, 0, grow(4)));
    CHECK(refuses(Operation::atomic_write, 8, grow(4)));
    CHECK(refuses(Operation::send, 0, set_flags(0x10)));
    CHECK(refuses(Operation::send, 8, set_flags(0x01)));
}

TEST_CASE("the ICRC notices any flipped bit, except those that a switch may flip") {
    const Route via = GENERATE(route(), route_between("2001:db8::1", "2001:db8::2"));
    const ByteVector data = random_bytes(61);
    ByteVector packet = encode(message(Operation::write, Qpn(2), Psn(0), data), via).front();
    const wire::Icrc icrc(via, {}, packet.size());
    for (std::size_t bit = 0; bit < packet.size() * 8; ++bit) {
        packet[bit / 8] ^= std::byte{1} << bit % 8;
        REQUIRE(icrc.verify(packet, 0) == (bit / 8 == 4));
        packet[bit / 8] ^= std::byte{1} << bit % 8;
    }

    Route other = via;
    other.flow_label = other.hop_limit = other.traffic_class = 3;
    CHECK(wire::Icrc(other, {}, packet.size()).verify(packet, 0));
    other.source.raw[15] = 9;
    CHECK(!wire::Icrc(other, {}, packet.size()).verify(packet, 0));
    CHECK(!wire::Icrc(via, {.source = 1}, packet.size()).verify(packet, 0));
}

TEST_CASE("a recent ICRC serves only its own flow and size") {
    wire::RecentIcrcs recent;
    for (const Route& via : {route(), route_between("2001:db8::1", "2001:db8::2"), route()}) {
        for (const wire::UdpPorts ports : {wire::UdpPorts{1, 2}, wire::UdpPorts{3, 2}}) {
            recent.set_flow(via, ports);
            for (const std::size_t size : {20, 52, 24, 20}) {
                const ByteVector packet(size);
                CHECK(recent.for_size(size).begin(packet, 0) ==
                      wire::Icrc(via, ports, size).begin(packet, 0));
            }
        }
    }
}

TEST_CASE("the IPv4 identification is solved for at every packet size") {
    for (std::size_t size = 16; size <= wire::max_packet_size; size += 4) {
        ByteVector packet(size);
        const wire::Icrc icrc(route(), {}, size);
        icrc.seal(packet, static_cast<std::uint16_t>(size * 40503));
        REQUIRE(icrc.verify(packet, 1));
    }
}

TEST_CASE("a burst that is cut into packets is joined into the same burst") {
    const std::size_t size = GENERATE(257, 512, 1023, 64 * 256);
    const ByteVector data = random_bytes(size);
    const std::array pieces = {Bytes(data).first(3), Bytes(data).subspan(3)};
    Burst burst = message(Operation::write, Qpn(7), Psn(mask24), data, 256);
    burst.payload = Payload(pieces, burst.payload.size());
    SECTION("a write") {
        burst.header.address = 4096;
        burst.header.extension = Extension::immediate;
        burst.header.extension_value = 5;
        burst.header.solicited = burst.header.ack_request = true;
    }
    SECTION("a read response") {
        burst.header.operation = Operation::read_response;
        burst.header.syndrome = Syndrome::ack();
        burst.header.msn = 9;
    }

    wire::Joiner joiner;
    const std::vector<ByteVector> packets = encode(burst);
    for (const ByteVector& packet : packets) {
        REQUIRE(wire::Icrc(route(), {}, packet.size()).verify(packet, 0));
        REQUIRE(joiner.add(wire::decode(packet).value()));
    }
    const Burst& joined = joiner.take();
    CHECK(joined.header == burst.header);
    CHECK(bytes_of(joined.payload) == data);
    CHECK(joiner.empty());
}

TEST_CASE("packets that one burst cannot describe are not joined") {
    const ByteVector data = random_bytes(1024);
    const Burst whole = message(Operation::send, Qpn(7), Psn(0), data, 256);
    Burst first = whole.slice(0, 1);
    Burst second = whole.slice(1, 1);
    SECTION("after a gap") {
        second = whole.slice(2, 1);
    }
    SECTION("for another QP") {
        second.header.destination = Qpn(8);
    }
    SECTION("of another operation") {
        second.header.operation = Operation::write;
    }
    SECTION("with another P_Key") {
        second.header.pkey = 1;
    }
    SECTION("of another size") {
        second.payload = second.payload.first(128);
    }
    SECTION("that begins a message") {
        second.header.first = true;
    }
    SECTION("after the end of a message") {
        first.header.last = true;
    }
    SECTION("after a request for an ACK") {
        first.header.ack_request = true;
    }

    wire::Joiner joiner;
    REQUIRE(joiner.add(first));
    CHECK(!joiner.add(second));
    CHECK(joiner.take().header == first.header);
}

}  // namespace
}  // namespace urxe::test
