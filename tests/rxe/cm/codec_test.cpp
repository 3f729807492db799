#include "rxe/cm/codec.h"
#include "rxe/cm/ip_service.h"
#include "rxe/wire/packet.h"
#include "tests/catch.h"
#include "tests/rxe/wire/pcap.h"

namespace urxe::cm {
namespace {

std::vector<MadBytes> captured(const std::string& name) {
    std::vector<MadBytes> mads;
    for (const auto& packet : urxe::test::read_pcap(URXE_CAPTURES "/" + name + ".pcap")) {
        if (Burst burst = wire::decode(packet.bytes()).value();
            burst.header.destination == gsi_qpn) {
            REQUIRE(burst.header.qkey == gsi_qkey);
            burst.payload.copy_to(mads.emplace_back());
        }
    }
    REQUIRE(!mads.empty());
    return mads;
}

template <class Kind>
Kind first(const std::string& name) {
    return std::get<Kind>(decode(captured(name).at(0)).value().message);
}

template <class Kind>
Kind round_trip(const Kind& message) {
    return std::get<Kind>(decode(encode({1, message})).value().message);
}

TEST_CASE("each of the kernel's CM messages decodes, and encodes to the same bytes") {
    const std::string name = GENERATE("cm-rping", "cm-rping-ipv6", "cm-udaddy");
    for (const MadBytes& bytes : captured(name)) {
        CHECK(encode(decode(bytes).value()) == bytes);
    }
}

TEST_CASE("the fields of the kernel's REQ and REP are read from their places") {
    const auto req = first<Req>("cm-rping");
    CHECK(ServicePort::from_id(req.service_id) == ServicePort{0x106, 7174});
    CHECK(req.qpn == Qpn(0x19));
    CHECK(req.starting_psn == Psn(0xe73eff));
    CHECK(req.transport == Transport::rc);
    CHECK(req.mtu == 3);
    CHECK(req.retry_count == 7);
    CHECK(req.remote_response_timeout == 20);
    CHECK(req.max_retries == 15);
    CHECK(req.ack_timeout == 17);
    CHECK(req.path.hop_limit == 64);
    CHECK(req.path.source.to_string() == "192.0.2.2");

    const auto rep = std::get<Rep>(decode(captured("cm-rping").at(1)).value().message);
    CHECK(rep.remote_id == req.local_id);
    CHECK(rep.starting_psn == Psn(0xdcc0da));
    CHECK(rep.rnr_retry_count == 7);
    CHECK(rep.ca_guid == 0x5054b8fffef32880);
}

TEST_CASE("the kernel's IP header is read, and written the same") {
    const auto req = first<Req>(GENERATE("cm-rping", "cm-rping-ipv6"));
    const IpHeader header = IpHeader::read(req.private_data).value();
    CHECK(header.source == req.path.source);
    CHECK(header.destination == req.path.destination);
    Data<92> written{};
    header.write(written);
    CHECK(written == req.private_data);
    written[1] = std::byte{0x50};
    CHECK_FALSE(IpHeader::read(written));
}

TEST_CASE("values that are spread over several fields come back whole") {
    const Ece ece{.vendor = 0x123456, .options = 0x789abcde};
    CHECK(round_trip(Req{.transport = Transport::xrc}).transport == Transport::xrc);
    CHECK(round_trip(Rep{.ece = ece}).ece.vendor == ece.vendor);
    CHECK(round_trip(SidrRep{.ece = ece}).ece.vendor == ece.vendor);
    CHECK(round_trip(Req{.ece = ece}).ece.options == ece.options);
}

TEST_CASE("what is not a CM message is refused") {
    MadBytes bytes = encode({1, Rtu{}});
    CHECK_FALSE(decode(Bytes(bytes).first(255)));
    // The base version, the class, its version, the method and the attribute.
    bytes.at(GENERATE(0, 1, 2, 3, 16, 17)) ^= std::byte{0x40};
    CHECK_FALSE(decode(bytes));
}

}  // namespace
}  // namespace urxe::cm
