#include "net/udp/inbox.h"
#include "net/udp/packet_sender.h"
#include "net/udp/port_group.h"
#include "tests/rxe/wire/bursts.h"
#include "tests/tools/broker/fixture.h"
#include "tools/broker/interfaces.h"

#include <net/if.h>
#include <sys/socket.h>

#include <filesystem>

namespace urxe::broker::test {
namespace {

std::string listing(const Port& port) {
    std::string text;
    for (const GidEntry& entry : port.gids) {
        text += (text.empty() ? "" : " ") + entry.gid.to_string();
    }
    return text;
}

// Skips the events on the way there.
Port wait_for_port(Session& session, const std::function<bool(const Port&)>& condition) {
    for (;;) {
        const Event event = wait_for_event(session);
        const auto* change = std::get_if<event::PortChanged>(&event);
        if (change != nullptr && condition(change->port)) {
            return change->port;
        }
    }
}

// Two namespaces whose `eth0`s are joined, with no link-local addresses.
void join_by_cable(const Namespace& left, const Namespace& right) {
    left.ip("link add eth0 type veth peer name eth0 netns " + right.path());
    for (const auto& [side, number] : {std::pair{&right, 2}, std::pair{&left, 1}}) {
        side->ip("link set eth0 addrgenmode none up");
        side->ip(fmt::format("address add 2001:db8::{}/64 dev eth0 nodad", number));
        side->ip(fmt::format("address add 192.0.2.{}/24 dev eth0", number));
    }
}

TEST_CASE("The RoCE MTU leaves room for the headers of IPv6") {
    CHECK(roce_mtu_for(68) == 256);
    CHECK(roce_mtu_for(1111) == 512);
    CHECK(roce_mtu_for(1112) == 1024);
    CHECK(roce_mtu_for(1500) == 1024);
    CHECK(roce_mtu_for(4183) == 2048);
    CHECK(roce_mtu_for(65536) == 4096);
}

TEST_CASE("GID 1 is the first IPv4 address, and GID 0 reaches other hosts too") {
    Port port;
    const auto with = [&](std::initializer_list<const char*> texts) {
        std::vector<GidEntry> addresses;
        for (const char* text : texts) {
            addresses.push_back({gid(text), 2});
        }
        port.gids = updated_gid_table(port.gids, addresses);
        return listing(port);
    };
    SECTION("on the loopback interface") {
        CHECK(with({"::1", "127.0.0.1"}) == "::1 127.0.0.1");
    }
    SECTION("with several addresses, which keep their indices") {
        CHECK(with({"10.0.0.1", "10.0.0.2", "fd00::1", "fe80::1"}) ==
              "10.0.0.1 10.0.0.1 10.0.0.2 fd00::1 fe80::1");
        CHECK(with({"10.0.0.1", "fe80::1"}) == "10.0.0.1 10.0.0.1 :: :: fe80::1");
        CHECK(with({"10.0.0.3", "10.0.0.1", "fe80::1"}) == "10.0.0.1 10.0.0.1 10.0.0.3 :: fe80::1");
        CHECK(with({"10.0.0.3", "fe80::1"}) == "10.0.0.3 10.0.0.3 10.0.0.3 :: fe80::1");
        CHECK(with({}).empty());
    }
    SECTION("when the address goes and comes back") {
        CHECK(with({"10.0.0.1", "fe80::1"}) == "10.0.0.1 10.0.0.1 fe80::1");
        CHECK(with({"fe80::1"}) == "fe80::1 fe80::1 fe80::1");
        CHECK(with({"10.0.0.1", "fe80::1"}) == "10.0.0.1 10.0.0.1 fe80::1");
    }
    SECTION("when there is only IPv6 at first") {
        CHECK(with({"fd00::1", "fe80::1"}) == "fd00::1 fd00::1 fe80::1");
        CHECK(with({"10.0.0.1", "fd00::1", "fe80::1"}) == "fd00::1 10.0.0.1 fe80::1");
    }
}

TEST_CASE_METHOD(Fixture, "By default the device lists every local address, and has no socket") {
    const Namespace host;
    if (!host.entered()) {
        return;
    }
    const auto session = open();
    CHECK(listing(session->initial_port()) == "::1 127.0.0.1");
    CHECK(session->device().udp_port == 0);

    host.ip("link add eth0 up type veth peer name peer");
    host.ip("address add 192.0.2.1/24 dev eth0");
    CHECK(listing(expect_event<event::PortChanged>(*session).port) == "::1 127.0.0.1 192.0.2.1");
    CHECK(port_file("gids/2") == "0000:0000:0000:0000:0000:ffff:c000:0201");
    CHECK(port_file("gid_attrs/ndevs/2") == "eth0");
    CHECK(port_file("gid_attrs/types/2") == "RoCE v2");
}

TEST_CASE_METHOD(Fixture, "Two devices on the loopback get a UDP port each") {
    const Namespace host;
    if (!host.entered()) {
        return;
    }
    options.link = LinkChoice::udp;
    CHECK_THAT(error_of(Session::open(options)).reason, Contains("ip link set lo up"));

    host.ip("link set lo up");
    DeviceOptions other = options;
    other.instance += "-2";
    const auto first = open();
    const auto second = must(Session::open(other));
    CHECK(listing(first->initial_port()) == "::1 127.0.0.1");
    CHECK(first->device().udp_port == roce_udp_port);
    CHECK(second->device().udp_port != roce_udp_port);
    CHECK(must(second->acquire_block()).sockets.size() == 2);

    other.instance += "-3";
    other.netdev = "lo";
    CHECK_THAT(error_of(Session::open(other)).reason, Contains("4791"));
    other.netdev = "eth9";
    CHECK_THAT(error_of(Session::open(other)).reason, Contains("no network interface 'eth9'"));
    must(must(Control::connect(options.instance + "-2")).remove_device());
}

TEST_CASE_METHOD(Fixture, "The port follows its interface") {
    const Namespace far;
    const Namespace near;
    if (!near.entered()) {
        return;
    }
    join_by_cable(near, far);
    options.netdev = "eth0";
    const auto session = open();
    const Block block = must(session->acquire_block()).block;
    CHECK(listing(session->initial_port()) == "192.0.2.1 192.0.2.1 2001:db8::1");
    CHECK(session->initial_port().mtu == 1024);
    const std::string device_folder = session->device().sysfs_root + "/infiniband/urxe0";
    const auto identity = std::filesystem::last_write_time(device_folder);

    SECTION("a new address gets its sockets before it is listed") {
        near.ip("address add 198.51.100.1/24 dev eth0");
        const BlockSocket added = expect_event<event::SocketAdded>(*session).socket;
        CHECK(expect_event<event::PortChanged>(*session).port.index_of(added.address.gid) == 3);

        const Route route{added.address.gid, added.address.gid};
        const Qpn qp(static_cast<std::uint32_t>(block) << block_shift);
        near.ip("link set lo up");
        must(udp::PacketSender(roce_udp_port).send(route, added.address.ifindex, datagram(qp, {})));
        CHECK(eventually([&] { return recv(added.socket.get(), nullptr, 0, MSG_TRUNC) > 0; }));
    }
    SECTION("the others keep their indices when an address goes") {
        near.ip("address add 198.51.100.1/24 dev eth0");
        wait_for_port(*session, [](const Port& port) { return port.gids.size() == 4; });
        near.ip("address del 2001:db8::1/64 dev eth0");
        CHECK(listing(expect_event<event::PortChanged>(*session).port) ==
              "192.0.2.1 192.0.2.1 :: 198.51.100.1");
        CHECK(port_file("gids/2").empty());
    }
    SECTION("a tentative address is not listed") {
        far.ip("link set eth0 down");
        near.ip("address add 2001:db8::7/64 dev eth0");
        CHECK(listing(open()->initial_port()) == "192.0.2.1 192.0.2.1 2001:db8::1");
        far.ip("link set eth0 up");
        wait_for_port(*session, [](const Port& port) { return port.gids.size() == 4; });
    }
    SECTION("its MTU and its carrier") {
        near.ip("link set eth0 mtu 9000");
        CHECK(expect_event<event::PortChanged>(*session).port.mtu == 4096);
        far.ip("link set eth0 down");
        CHECK_FALSE(expect_event<event::PortChanged>(*session).port.active);
        near.enter();
        CHECK(port_file("state") == "1: DOWN");
        CHECK(port_file("hw_counters/link_downed") == "1");
    }
    SECTION("also when it is deleted and made again") {
        near.ip("link del eth0");
        wait_for_port(*session, [](const Port& port) { return !port.active && port.gids.empty(); });
        join_by_cable(near, far);
        wait_for_port(*session, [](const Port& port) {
            return port.active && port.index_of(gid("2001:db8::1")) &&
                   port.index_of(gid("192.0.2.1"));
        });
    }
    CHECK(std::filesystem::last_write_time(device_folder) == identity);
    near.enter();
    must(control().remove_device());
}

TEST_CASE("Unicast has the hop limit of its route, and multicast the program's") {
    const Namespace far;
    const Namespace near;
    if (!near.entered()) {
        return;
    }
    join_by_cable(near, far);
    const bool ipv4 = GENERATE(true, false);
    const GidEntry here{gid(ipv4 ? "192.0.2.1" : "2001:db8::1"), if_nametoindex("eth0")};
    const Gid there = gid(ipv4 ? "192.0.2.2" : "2001:db8::2");
    const Gid group = gid(ipv4 ? "239.1.2.3" : "ff0e::123");
    near.ip(fmt::format("route add {} dev eth0 hoplimit 33", there));

    far.enter();
    const std::uint32_t far_interface = if_nametoindex("eth0");
    auto unicast = must(udp::PortGroup::open({there, far_interface}, roce_udp_port));
    auto multicast = must(udp::ReceiveSocket::join(group, far_interface, roce_udp_port));
    near.enter();
    const auto hop_limit_at = [&](udp::ReceiveSocket& socket, const Gid& destination, Qpn qp) {
        const Route route{.source = here.gid, .destination = destination, .hop_limit = 2};
        must(udp::PacketSender(roce_udp_port).send(route, here.ifindex, datagram(qp, {})));
        Counters counters;
        udp::Inbox inbox(counters);
        urxe::test::Recorder received;
        REQUIRE(eventually([&] {
            inbox.read(socket, received);
            return !received.packets.empty();
        }));
        return int{received.packets.front().route.hop_limit};
    };
    CHECK(hop_limit_at(unicast.own_socket(), there, gsi_qpn) == 33);
    CHECK(hop_limit_at(multicast, group, multicast_qpn) == 2);
}

TEST_CASE_METHOD(Fixture, "Multicast crosses the network, and reaches each member once") {
    const Namespace far;
    const Namespace near;
    if (!near.entered()) {
        return;
    }
    join_by_cable(near, far);
    const bool ipv4 = GENERATE(true, false);
    const Gid group = gid(ipv4 ? "239.1.2.3" : "ff0e::123");
    const std::array<Gid, 2> sources = {gid(ipv4 ? "192.0.2.1" : "2001:db8::1"),
                                        gid(ipv4 ? "192.0.2.2" : "2001:db8::2")};
    options.netdev = "eth0";
    std::vector<std::unique_ptr<Session>> members;
    for (const Namespace* side : {&near, &far}) {
        side->enter();
        members.push_back(open());
        must(members.back()->join(group));
    }
    for (std::size_t turn = 0; turn < 4; ++turn) {
        const std::vector<std::byte> payload(100 + turn);
        members[turn % 2]->multicast({sources.at(turn % 2), group},
                                     datagram(multicast_qpn, payload));
        for (const auto& member : members) {
            const auto got = expect_event<event::Datagram>(*member);
            CHECK((got.route.source == sources.at(turn % 2) && got.payload == payload));
        }
    }
    for (const Namespace* side : {&near, &far}) {
        side->enter();
        must(control().remove_device());
    }
}

}  // namespace
}  // namespace urxe::broker::test
