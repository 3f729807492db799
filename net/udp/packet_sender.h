// Sends packets one at a time, for traffic that needs no speed: management datagrams and multicast.
#pragma once

#include "net/udp/send_socket.h"
#include "rxe/wire/burst.h"

#include <optional>

namespace urxe::udp {

class PacketSender {
public:
    // `port` is the one that the packets go to.
    explicit PacketSender(std::uint16_t port) : port_(port) {}

    // Never blocks: a packet that finds no room is lost, with EAGAIN. `ifindex` is the interface
    // of the route's source. Multicast is not looped back, unless that interface does it.
    Status send(const Route& route, std::uint32_t ifindex, const Burst& burst);

private:
    std::uint16_t port_;
    std::optional<SendSocket> ipv4_;
    std::optional<SendSocket> ipv6_;
};

}  // namespace urxe::udp
