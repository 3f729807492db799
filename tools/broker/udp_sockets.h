// The device's UDP sockets, as the broker owns them: a port group on each address, and a socket
// for each multicast group.
#pragma once

#include "net/control/events.h"
#include "net/control/options.h"
#include "net/udp/inbox.h"
#include "net/udp/packet_sender.h"
#include "net/udp/port_group.h"
#include "tools/broker/event_loop.h"

#include <list>
#include <map>

namespace urxe::broker {

class UdpSockets {
public:
    // `receiver` gets the packets that no process has a socket for. Unless the device reaches the
    // network, the port is 4791 if that is free, and else any.
    static Result<std::unique_ptr<UdpSockets>> open(EventLoop& loop, const DeviceOptions& options,
                                                    const std::vector<GidEntry>& addresses,
                                                    Counters& counters, Receiver& receiver);

    UdpSockets(EventLoop& loop, std::uint16_t port, Counters& counters, Receiver& receiver);

    [[nodiscard]] std::uint16_t port() const { return port_; }

    // Takes the port on an address from the broker that has died.
    Status take_over(const GidEntry& address);
    // Leaves in `addresses` those that can be bound, and closes the sockets of all others.
    void follow(std::vector<GidEntry>& addresses);

    udp::PortGroup& port_group(const Gid& address) { return find(address)->group; }
    // On every address. A shard's first block gets new sockets, and the others share those.
    Result<std::vector<BlockSocket>> assign(Block block, Block shard);
    void release(Block block);

    Status join(const Gid& group, std::uint32_t ifindex);
    void leave(const Gid& group) { memberships_.erase(group); }

    // Failures are counted too.
    Status send(const Route& route, const Burst& burst);

private:
    struct Endpoint {
        explicit Endpoint(udp::PortGroup opened) : group(std::move(opened)) {}
        udp::PortGroup group;
        std::optional<Watch> watch;
    };
    struct Membership {
        explicit Membership(udp::ReceiveSocket joined) : socket(std::move(joined)) {}
        udp::ReceiveSocket socket;
        std::optional<Watch> watch;
    };

    Status bind(const GidEntry& address);
    Status keep(Result<udp::PortGroup> group);
    Endpoint* find(const Gid& address);
    void read_from(udp::ReceiveSocket& socket, std::optional<Watch>& watch);

    EventLoop& loop_;
    std::uint16_t port_;
    Counters& counters_;
    Receiver& receiver_;
    udp::Inbox inbox_;
    std::optional<udp::PacketSender> sender_;
    std::list<Endpoint> endpoints_;
    std::map<Gid, Membership> memberships_;
};

}  // namespace urxe::broker
