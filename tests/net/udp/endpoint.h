// A UDP link with the port group that a broker would hold for it.
#pragma once

#include "net/udp/port_group.h"
#include "net/udp/udp_link.h"
#include "tests/catch.h"
#include "tests/rxe/wire/bursts.h"

namespace urxe::test {

inline constexpr std::uint32_t loopback_ifindex = 1;
inline constexpr int patience_ms = 10000;

inline Qpn qp_in(Block block, std::uint32_t index = 0) {
    return Qpn(static_cast<std::uint32_t>(block) << block_shift | index);
}

inline bool becomes_readable(int descriptor) {
    pollfd wanted{.fd = descriptor, .events = POLLIN};
    return ::poll(&wanted, 1, patience_ms) == 1;
}

// It sends to itself.
struct Endpoint {
    static constexpr Block block{5};

    explicit Endpoint(const char* address, UdpLink::Offload offload = UdpLink::Offload::on)
        : route(route_between(address, address)),
          group(udp::PortGroup::open({route.source, loopback_ifindex}, 0).value()),
          link(group.port(), counters, [](std::string_view /*line*/) {}, offload) {
        link.set_port({.gids = {group.address()}});
        link.add_socket(group.address(), group.assign(block).value());
    }

    std::shared_ptr<Path> path() { return link.path_to(route, qp_in(block)).value(); }

    // Drives the link as the engine does.
    void run_until(auto condition) {
        link.flush();
        while (!condition()) {
            std::vector<pollfd> descriptors;
            if (!link.poll(received) && link.prepare_to_sleep(descriptors)) {
                REQUIRE(::poll(descriptors.data(), descriptors.size(), patience_ms) > 0);
            }
            link.flush();
        }
    }

    void await_packets(std::size_t count) {
        run_until([&] { return received.packets.size() >= count; });
    }

    Route route;
    Counters counters;
    udp::PortGroup group;
    UdpLink link;
    Recorder received;
};

}  // namespace urxe::test
