#include "net/tap/capture.h"
#include "tests/rxe/wire/pcap.h"
#include "tests/tools/broker/fixture.h"

namespace urxe::broker::test {
namespace {

TEST_CASE_METHOD(Fixture, "Packet faults reach the processes that run, and those that come") {
    const auto early = open();
    const FaultSpec spec = must(FaultSpec::parse("loss=0.5%,delay=3ms,seed=9"));
    must(control().set_packet_faults(spec));
    CHECK(expect_event<event::PacketFaults>(*early).spec == spec);
    CHECK(expect_event<event::PacketFaults>(*open()).spec == spec);

    must(control().set_packet_faults({}));
    CHECK(expect_event<event::PacketFaults>(*early).spec.is_harmless());
    CHECK_FALSE(open()->next_event());
    CHECK_FALSE(control().set_packet_faults({.loss = 200}));
}

TEST_CASE_METHOD(Fixture,
                 "A port that is held down stays down for new processes, and passes nothing") {
    const auto session = open();
    must(control().hold_port_down(true));
    CHECK_FALSE(expect_event<event::PortChanged>(*session).port.active);
    CHECK_FALSE(open()->initial_port().active);

    const Route route{gid("127.0.0.1"), gid("239.1.2.3")};
    must(session->join(route.destination));
    session->multicast(route, datagram(multicast_qpn, {}));
    must(session->acquire_block());  // once this is answered, that has been served
    must(control().hold_port_down(false));
    CHECK(expect_event<event::PortChanged>(*session).port.active);
}

TEST_CASE_METHOD(Fixture, "Partitions reach the processes that run, and those that come") {
    const auto early = open();
    must(control().partition(gid("127.0.0.3"), gid("127.0.0.2")));
    must(control().partition(gid("127.0.0.3"), gid("127.0.0.4")));
    CHECK(expect_event<event::PartitionsChanged>(*early).partitions.pairs.size() == 1);
    must(control().heal(gid("127.0.0.4")));
    CHECK(expect_event<event::PartitionsChanged>(*open()).partitions.pairs ==
          std::vector{std::pair(gid("127.0.0.2"), gid("127.0.0.3"))});
    must(control().heal(std::nullopt));
    CHECK_FALSE(open()->next_event());
}

TEST_CASE_METHOD(Fixture, "A QP's fault goes to the process that has its number") {
    const auto owner = open();
    const Qpn qp(static_cast<std::uint32_t>(must(owner->acquire_block()).block) << block_shift | 7);
    must(control().fail_qp(qp));
    CHECK(expect_event<event::QpFault>(*owner).qp == qp);
    CHECK(error_of(control().fail_qp(gsi_qpn)).code == ENOENT);
}

TEST_CASE_METHOD(Fixture, "Only the nth creation of a kind fails, whichever process makes it") {
    const auto early = open();
    const auto first = must(early->open_account("/job")).account;
    must(control().fail_creation(Kind::mr, 2));
    const auto late = open();
    const auto second = must(late->open_account("/job")).account;

    must(first->charge({Kind::mr}));
    must(first->charge({Kind::qp}));
    must(first->charge({Kind::mr, 0, 4096}));
    CHECK(error_of(second->charge({Kind::mr})).code == ENOMEM);
    must(second->charge({Kind::mr}));
    CHECK(usage("/", "mr").current == 2);
}

TEST_CASE_METHOD(Fixture, "Multicast is once in a capture that two processes share") {
    const std::string path = folder + "/capture";
    const auto sender = open();
    const auto member = open();
    for (Session* session : {sender.get(), member.get()}) {
        must(session->share_capture(must(Capture::open(path)).file()));
    }
    const Route route{gid("127.0.0.1"), gid("239.1.2.3")};
    must(member->join(route.destination));
    sender->multicast(route, datagram(multicast_qpn, {}));
    expect_event<event::Datagram>(*member);

    const auto packets = urxe::test::read_pcap(path);
    REQUIRE(packets.size() == 1);
    CHECK(packets.front().route == route);
}

}  // namespace
}  // namespace urxe::broker::test
