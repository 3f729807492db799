#include "net/udp/socket.h"
#include "net/udp/source_ports.h"
#include "rxe/wire/packet.h"
#include "tests/net/udp/endpoint.h"

#include <fcntl.h>
#include <sched.h>

#include <cstdlib>
#include <filesystem>
#include <set>

namespace urxe::test {
namespace {

constexpr Block block = Endpoint::block;

// Moves this thread into a network namespace of its own, if it may.
class PrivateNetwork {
public:
    PrivateNetwork()
        : home_(::open("/proc/thread-self/ns/net", O_RDONLY | O_CLOEXEC)),
          entered_(::unshare(CLONE_NEWNET) == 0) {
        if (!entered_) {
            WARN("skipped: a network namespace needs root");
        }
    }
    PrivateNetwork(const PrivateNetwork&) = delete;
    PrivateNetwork& operator=(const PrivateNetwork&) = delete;
    ~PrivateNetwork() { ::setns(home_.get(), CLONE_NEWNET); }

    explicit operator bool() const { return entered_; }
    void run(const char* command) const { REQUIRE((entered_ && std::system(command) == 0)); }

private:
    Fd home_;
    bool entered_;
};

TEST_CASE("bursts arrive whole and in order, with or without offloads") {
    const char* address = GENERATE("127.0.0.1", "::1");
    const auto offload = GENERATE(UdpLink::Offload::on, UdpLink::Offload::off);
    const std::uint16_t mtu = GENERATE(as<std::uint16_t>{}, 256, 1024, 4096);
    Endpoint end(address, offload);
    const std::shared_ptr<Path> path = end.path();

    for (const Operation operation :
         {Operation::send, Operation::write, Operation::read_response}) {
        for (const std::size_t size : {0, 1, mtu - 1, mtu + 1, 65535, 65536}) {
            CAPTURE(address, offload, mtu, operation, size);
            const ByteVector data = random_bytes(size);
            const Burst burst = message(operation, qp_in(block), Psn(mask24), data, mtu);
            end.received.packets.clear();
            REQUIRE(path->has_room(burst.payload.size()));
            path->send(end.route, burst);
            CHECK(end.link.is_holding());
            end.await_packets(burst.header.packets);
            CHECK(!end.link.is_holding());
            CHECK((end.received.data() == data));
            CHECK(end.received.packets.back().header.psn ==
                  burst.header.psn + (burst.header.packets - 1));
        }
    }
}

TEST_CASE("a message that left as one burst is delivered as one") {
    Endpoint end("127.0.0.1");
    const ByteVector data = random_bytes(8192);
    end.path()->send(end.route, message(Operation::send, qp_in(block), Psn(0), data));
    end.await_packets(8);
    CHECK(end.received.bursts == 1);
}

TEST_CASE("a path takes more between two flushes than one batch holds") {
    Endpoint end("127.0.0.1");
    const std::shared_ptr<Path> path = end.path();
    const ByteVector data = random_bytes(200);
    for (std::uint32_t psn = 0; psn < 100; ++psn) {
        REQUIRE(path->has_room(200));
        path->send(end.route, message(Operation::send, qp_in(block), Psn(psn),
                                      Bytes(data).first(psn % 50 * 4)));
    }
    end.await_packets(100);
    for (std::uint32_t psn = 0; psn < 100; ++psn) {
        REQUIRE(end.received.packets[psn].header.psn == Psn(psn));
    }
}

TEST_CASE("the source and traffic class travel in the IP header, with the host's hop limit") {
    Endpoint end(GENERATE("127.0.0.1", "::1"));
    Route route = end.route;
    route.hop_limit = 1;
    route.traffic_class = 0x68;
    if (route.source.is_ipv4()) {
        route.source.raw[15] = 9;
    }
    end.path()->send(route, message(Operation::send, qp_in(block), Psn(0), {}));
    end.await_packets(1);
    const Route arrived = end.received.packets.front().route;
    CHECK(arrived.hop_limit > 1);
    route.hop_limit = arrived.hop_limit;
    CHECK(arrived == route);
}

TEST_CASE("the QPs of one block share a path, and two IP versions have none") {
    Endpoint end("127.0.0.1");
    const std::shared_ptr<Path> path = end.path();
    CHECK(end.link.path_to(end.route, qp_in(block, 9)).value() == path);
    CHECK(end.link.path_to(end.route, gsi_qpn).value() != path);
    CHECK(end.link.path_to(route_between("::1", "127.0.0.1"), gsi_qpn).error().code == EINVAL);
}

TEST_CASE("peers on this host cost no descriptor, and those on others a few in all") {
    Endpoint end("127.0.0.1");
    const auto open_paths = [&](const Route& route) {
        const auto count = [] {
            return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
        };
        const std::ptrdiff_t before = count();
        for (std::uint16_t number = 1; number <= 200; ++number) {
            REQUIRE(end.link.path_to(route, qp_in(Block{number})));
        }
        return count() - before;
    };
    CHECK(open_paths(end.route) == 0);
    CHECK(open_paths(route_between("127.0.0.1", "127.0.0.2")) == 16);
    CHECK(open_paths(route_between("127.0.0.1", "127.0.0.3")) == 0);
}

TEST_CASE("the flows to another host leave from several ports, each always from its own") {
    Endpoint end("127.0.0.1");
    Route route = route_between("127.0.0.1", "127.0.0.2");
    const Fd peer = udp::open_socket(route.destination).value();
    REQUIRE(udp::bind_socket(peer, {route.destination}, end.group.port()));
    std::vector<std::shared_ptr<Path>> in_use;
    const auto port_for = [&](Qpn destination) {
        const auto& path = in_use.emplace_back(end.link.path_to(route, destination).value());
        path->send(route, message(Operation::send, destination, Psn(0), {}));
        end.link.flush();
        pollfd readable{peer.get(), POLLIN, 0};
        REQUIRE(::poll(&readable, 1, -1) == 1);
        udp::SocketAddress source;
        socklen_t size = source.size();
        REQUIRE(::recvfrom(peer.get(), nullptr, 0, 0, source.data(), &size) == 0);
        return source.port();
    };

    const bool by_label = GENERATE(false, true);
    for (const Block each : {Block{1}, Block{2}}) {
        std::set<std::uint16_t> ports;
        for (std::uint32_t flow = 1; flow <= 40; ++flow) {
            route.flow_label = by_label ? flow : 0;
            const Qpn destination = qp_in(each, by_label ? 0 : flow);
            const std::uint16_t port = port_for(destination);
            ports.insert(port);
            CHECK(port_for(destination) == port);
        }
        CHECK(ports.size() == 1 + udp::SourcePorts::most_for_flows);
        CHECK(!ports.contains(port_for(qp_in(Block{3}))));
        in_use.clear();
    }
}

TEST_CASE("polling alone finds traffic at every address, until the address goes") {
    Endpoint end("127.0.0.1");
    const Route second = route_between("127.0.0.1", "127.0.0.2");
    udp::PortGroup group =
        udp::PortGroup::open({second.destination, loopback_ifindex}, end.group.port()).value();
    end.link.add_socket(group.address(), group.assign(block).value());

    for (const Route& route : {end.route, second, end.route}) {
        for (int idle = 0; idle < 1000; ++idle) {
            end.link.poll(end.received);
        }
        end.received.packets.clear();
        end.link.path_to(route, qp_in(block))
            .value()
            ->send(route, message(Operation::send, qp_in(block), Psn(0), {}));
        end.link.flush();
        for (int polls = 0; polls < 1000000 && !end.link.poll(end.received); ++polls) {
        }
        REQUIRE(end.received.packets.size() == 1);
        CHECK(end.received.packets.front().route == route);
    }

    end.link.set_port({.gids = {GidEntry{}, group.address()}});
    std::vector<pollfd> descriptors;
    CHECK(end.link.prepare_to_sleep(descriptors));
    CHECK(descriptors.size() == 1);
}

TEST_CASE("junk and damaged packets are counted, and never delivered") {
    Endpoint end("::1");
    const Fd stranger = udp::open_socket(end.route.source).value();
    udp::SocketAddress target(end.route.destination, end.group.port(), 0);
    const auto send = [&](const ByteVector& bytes) {
        REQUIRE(::sendto(stranger.get(), bytes.data(), bytes.size(), 0, target.data(),
                         target.size()) > 0);
    };
    const Burst burst = message(Operation::send, qp_in(block), Psn(0), {});
    wire::Encoder encoder(burst);
    ByteVector packet(encoder.next_size());
    encoder.write_next(packet, wire::Icrc(end.route, {}, packet.size()));  // for other ports

    send(packet);
    packet.resize(9);
    send(packet);
    packet.resize(20000);
    send(packet);
    end.run_until([&] { return end.counters[Counter::drop_malformed] == 2; });
    CHECK(end.counters[Counter::drop_icrc] == 1);
    CHECK(end.received.packets.empty());
}

TEST_CASE("what overflows the receiving socket is counted") {
    Endpoint end("127.0.0.1", UdpLink::Offload::off);
    Fd small = end.group.assign(Block{6}).value();
    REQUIRE(udp::set_option(small, SOL_SOCKET, SO_RCVBUF, 8192));
    end.link.add_socket(end.group.address(), std::move(small));
    const std::shared_ptr<Path> path = end.link.path_to(end.route, qp_in(Block{6})).value();
    const ByteVector data = random_bytes(max_burst_bytes);
    path->send(end.route, message(Operation::send, qp_in(Block{6}), Psn(0), data));
    end.await_packets(1);

    // The kernel tells of a loss with the next datagram.
    path->send(end.route, message(Operation::send, qp_in(Block{6}), Psn(64), {}));
    end.run_until([&] { return end.received.packets.back().header.psn == Psn(64); });
    CHECK(end.counters[Counter::drop_link_full] == 65 - end.received.packets.size());
    CHECK(end.counters[Counter::drop_link_full] > 0);
}

TEST_CASE("packets too large for the link are counted, and those that fit still leave") {
    const PrivateNetwork network;
    if (!network) {
        return;
    }
    network.run("ip link set lo mtu 1500 up");
    Endpoint end(GENERATE("127.0.0.1", "::1"));
    const std::shared_ptr<Path> path = end.path();
    const ByteVector data = random_bytes(8192);
    path->send(end.route, message(Operation::send, qp_in(block), Psn(0), data, 4096));
    path->send(end.route, message(Operation::write, qp_in(block), Psn(2), data, 1024));
    end.await_packets(8);
    CHECK(end.counters[Counter::send_err] == 2);
    CHECK((end.received.data() == data));
}

TEST_CASE("a full socket holds the path back, and loses nothing") {
    const PrivateNetwork network;
    if (!network) {
        return;
    }
    // Datagrams wait in the socket while the neighbour is unknown.
    network.run(
        "ip link set lo up && ip link add near type veth peer name far && "
        "ip addr add 192.0.2.1/24 dev near && ip link set near up && ip link set far up && "
        "ip ntable change name arp_cache dev near queue 100000 retrans 60000");
    Endpoint end("127.0.0.1");
    const Route route = route_between("192.0.2.1", "192.0.2.2");
    const std::shared_ptr<Path> path = end.link.path_to(route, qp_in(block)).value();
    const ByteVector data(max_burst_bytes);
    for (int bursts = 0; bursts < 1000 && path->has_room(max_burst_bytes); ++bursts) {
        path->send(route, message(Operation::send, qp_in(block), Psn(0), data));
    }
    REQUIRE(!path->has_room(0));
    CHECK(end.link.is_holding());
    CHECK(end.path()->has_room(max_burst_bytes));
    std::vector<pollfd> descriptors;
    CHECK(end.link.prepare_to_sleep(descriptors));
    CHECK(descriptors.back().events == POLLOUT);

    network.run("ip neigh replace 192.0.2.2 lladdr 02:00:00:00:00:02 dev near");
    end.run_until([&] { return path->has_room(max_burst_bytes); });
    CHECK(!end.link.is_holding());
    CHECK(end.counters[Counter::send_err] + end.counters[Counter::drop_link_full] == 0);
}

}  // namespace
}  // namespace urxe::test
