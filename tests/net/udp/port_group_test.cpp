#include "net/udp/inbox.h"
#include "net/udp/packet_sender.h"
#include "tests/net/udp/endpoint.h"

#include <sys/stat.h>

#include <functional>

namespace urxe::test {

std::function<void()> before_sendto;

// The linker puts the second in the place of the first.
ssize_t real_sendto(int, const void*, std::size_t, int, const sockaddr*,
                    socklen_t) asm("__real_sendto");
ssize_t hooked_sendto(int, const void*, std::size_t, int, const sockaddr*,
                      socklen_t) asm("__wrap_sendto");

ssize_t hooked_sendto(int fd, const void* data, std::size_t size, int flags, const sockaddr* to,
                      socklen_t to_size) {
    if (before_sendto) {
        before_sendto();
    }
    return real_sendto(fd, data, size, flags, to, to_size);
}

namespace {

struct Group {
    explicit Group(const char* address)
        : route(route_between(address, address)),
          ports(udp::PortGroup::open({route.source, loopback_ifindex}, 0).value()),
          sender(ports.port()) {}

    // As the death of its owner does, this closes every socket that no other holds.
    void pass_to_new_owner() {
        const GidEntry address = ports.address();
        const std::uint16_t port = ports.port();
        std::ignore = udp::PortGroup(std::move(ports));
        ports = udp::PortGroup::take_over(address, port).value();
    }

    void check_arrival(Block block, udp::ReceiveSocket& socket) {
        send_to(qp_in(block, 7));
        CHECK(next_at(socket).header.destination == qp_in(block, 7));
    }

    udp::ReceiveSocket assign(Block block) {
        return {ports.assign(block).value(), route.source, ports.port()};
    }

    void send_to(Qpn qp) {
        REQUIRE(sender.send(route, loopback_ifindex, message(Operation::send, qp, Psn(0), {})));
    }

    // The one packet that waits there.
    Recorder::Packet next_at(udp::ReceiveSocket& socket) {
        Recorder received;
        REQUIRE(becomes_readable(socket.descriptor()));
        REQUIRE(inbox.read(socket, received));
        REQUIRE(received.packets.size() == 1);
        return received.packets.front();
    }

    Route route;
    udp::PortGroup ports;
    udp::PacketSender sender;
    Counters counters;
    udp::Inbox inbox{counters};
};

ino_t identity(const udp::ReceiveSocket& socket) {
    struct stat status{};
    REQUIRE(::fstat(socket.descriptor(), &status) == 0);
    return status.st_ino;
}

TEST_CASE("a packet reaches the socket of its block, and any other the broker's") {
    Group group(GENERATE("127.0.0.1", "::1"));
    udp::ReceiveSocket high = group.assign(Block{8190});
    udp::ReceiveSocket low = group.assign(Block{3});

    for (const Qpn qp : {qp_in(Block{8190}, 0x7ff), qp_in(Block{3}), gsi_qpn, qp_in(Block{4})}) {
        group.send_to(qp);
        udp::ReceiveSocket& socket = qp.block() == Block{8190} ? high
                                     : qp.block() == Block{3}  ? low
                                                               : group.ports.own_socket();
        CHECK(group.next_at(socket).header.destination == qp);
    }
}

TEST_CASE("a released block's socket serves the next block, without the old packets") {
    Group group("127.0.0.1");
    udp::ReceiveSocket old = group.assign(Block{1});
    group.send_to(qp_in(Block{1}));
    REQUIRE(becomes_readable(old.descriptor()));
    group.ports.release(Block{1});

    udp::ReceiveSocket next = group.assign(Block{2});
    CHECK(identity(next) == identity(old));
    group.send_to(qp_in(Block{1}));
    group.send_to(qp_in(Block{2}));
    CHECK(group.next_at(next).header.destination == qp_in(Block{2}));
    CHECK(group.next_at(group.ports.own_socket()).header.destination == qp_in(Block{1}));
}

TEST_CASE("several blocks share a socket, which stays theirs until the last is released") {
    Group group("127.0.0.1");
    udp::ReceiveSocket shared = group.assign(Block{7});
    for (const Block block : {Block{8}, Block{9}, Block{2}}) {
        REQUIRE(group.ports.assign_beside(block, Block{7}));
        group.check_arrival(block, shared);
    }
    group.ports.release(Block{8});
    group.check_arrival(Block{8}, group.ports.own_socket());
    CHECK(identity(group.assign(Block{20})) != identity(shared));
    group.check_arrival(Block{9}, shared);
}

TEST_CASE("a new owner's steering holds while the old owner's sockets close") {
    Group group(GENERATE("127.0.0.1", "::1"));
    std::vector<udp::ReceiveSocket> old;
    for (std::uint16_t number = 1; number <= 5; ++number) {
        old.push_back(group.assign(Block{number}));
    }
    group.pass_to_new_owner();

    std::map<Block, udp::ReceiveSocket> sockets;
    for (std::uint16_t number = 1; number <= 8; ++number) {
        sockets.emplace(Block{number}, group.assign(Block{number}));
        if (!old.empty()) {
            old.erase(old.begin());
        }
        for (auto& [block, socket] : sockets) {
            group.check_arrival(block, socket);
        }
        group.check_arrival(broker_block, group.ports.own_socket());
    }
}

TEST_CASE("an old owner's socket may close just as the new owner looks for an index") {
    const int closed = GENERATE(range(0, 4));
    int probes_left = GENERATE(range(0, 5));
    Group group("127.0.0.1");
    std::vector<udp::ReceiveSocket> old;
    for (std::uint16_t number = 1; number <= 4; ++number) {
        old.push_back(group.assign(Block{number}));
    }
    before_sendto = [&] {
        if (probes_left-- == 0) {
            old.erase(old.begin() + closed);
        }
    };
    group.pass_to_new_owner();
    before_sendto = nullptr;
    REQUIRE(old.size() == 3);

    for (std::uint16_t number = 1; number <= 8; ++number) {
        udp::ReceiveSocket socket = group.assign(Block{number});
        group.check_arrival(Block{number}, socket);
    }
}

TEST_CASE("a second group cannot have the same port") {
    const Group group(GENERATE("127.0.0.1", "::1"));
    const Result<udp::PortGroup> second =
        udp::PortGroup::open(group.ports.address(), group.ports.port());
    REQUIRE(!second);
    CHECK(second.error().code == EADDRINUSE);
}

TEST_CASE("a multicast datagram reaches the socket that joined its group") {
    Group group("127.0.0.1");
    const Route route = route_between("127.0.0.1", "239.1.2.3");
    udp::ReceiveSocket member =
        udp::ReceiveSocket::join(route.destination, loopback_ifindex, group.ports.port()).value();
    const Burst datagram{
        .header = {.service = Service::ud, .destination = multicast_qpn, .qkey = 7}};
    REQUIRE(group.sender.send(route, loopback_ifindex, datagram));

    const Recorder::Packet packet = group.next_at(member);
    CHECK(packet.route == route);
    CHECK(packet.header == datagram.header);
}

}  // namespace
}  // namespace urxe::test
