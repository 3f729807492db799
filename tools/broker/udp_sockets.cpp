#include "tools/broker/udp_sockets.h"

#include "net/control/packet.h"
#include "net/os/log.h"

namespace urxe::broker {

Result<std::unique_ptr<UdpSockets>> UdpSockets::open(EventLoop& loop, const DeviceOptions& options,
                                                     const std::vector<GidEntry>& addresses,
                                                     Counters& counters, Receiver& receiver) {
    // A port that is free on the first address may be taken on the second.
    const int max_attempts = options.reaches_network() ? 1 : 8;
    for (int attempt = 1;; ++attempt) {
        auto network = std::make_unique<UdpSockets>(loop, attempt == 1 ? roce_udp_port : 0,
                                                    counters, receiver);
        Status bound;
        for (const GidEntry& address : addresses) {
            bound = bound.and_then([&] { return network->bind(address); });
        }
        if (bound) {
            return network;
        }
        if (bound.error().code == EADDRINUSE && options.reaches_network()) {
            return fail(EADDRINUSE,
                        "{}; the port is taken by another urxe device (`ss -ulpn sport = {}` shows "
                        "whose; a device also has the addresses of the VLANs and macvlans above "
                        "its interface) or by the kernel's Soft-RoCE (`modprobe -r rdma_rxe`)",
                        bound.error().reason, roce_udp_port);
        }
        if (bound.error().code != EADDRINUSE || attempt == max_attempts) {
            return Failure(bound.error());
        }
    }
}

UdpSockets::UdpSockets(EventLoop& loop, std::uint16_t port, Counters& counters, Receiver& receiver)
    : loop_(loop), port_(port), counters_(counters), receiver_(receiver), inbox_(counters) {}

void UdpSockets::follow(std::vector<GidEntry>& addresses) {
    endpoints_.remove_if([&](const Endpoint& endpoint) {
        return std::ranges::count(addresses, endpoint.group.address()) == 0;
    });
    std::erase_if(addresses, [this](const GidEntry& address) {
        const Status bound = find(address.gid) != nullptr ? Status{} : bind(address);
        if (!bound) {
            log::warn("{} is left out of the GID table: {}", address.gid, bound.error().reason);
        }
        return !bound;
    });
}

Result<std::vector<BlockSocket>> UdpSockets::assign(Block block, Block shard) {
    std::vector<BlockSocket> sockets;
    for (Endpoint& endpoint : endpoints_) {
        udp::PortGroup& group = endpoint.group;
        const auto keep = [&](Fd&& socket) {
            sockets.push_back({block, group.address(), std::move(socket)});
        };
        const Status assigned =
            block == shard ? group.assign(block).map(keep) : group.assign_beside(block, shard);
        if (!assigned) {
            release(block);
            return Failure(assigned.error());
        }
    }
    return sockets;
}

void UdpSockets::release(Block block) {
    for (Endpoint& endpoint : endpoints_) {
        endpoint.group.release(block);
    }
}

Status UdpSockets::join(const Gid& group, std::uint32_t ifindex) {
    Result<udp::ReceiveSocket> socket = udp::ReceiveSocket::join(group, ifindex, port_);
    URXE_TRY(socket);
    leave(group);
    Membership& membership = memberships_.try_emplace(group, std::move(*socket)).first->second;
    read_from(membership.socket, membership.watch);
    return {};
}

Status UdpSockets::send(const Route& route, const Burst& burst) {
    if (!sender_) {
        sender_.emplace(port_);
    }
    const Endpoint* source = find(route.source);
    Status sent = source != nullptr
                      ? sender_->send(route, source->group.address().ifindex, burst)
                      : fail(EADDRNOTAVAIL, "{} is not an address of the device", route.source);
    if (!sent) {
        counters_.add(Counter::send_err);
    }
    return sent;
}

Status UdpSockets::bind(const GidEntry& address) {
    // A block's sockets are granted in one message.
    if (endpoints_.size() == max_packet_descriptors) {
        return fail(E2BIG, "the device can use {} addresses at most", max_packet_descriptors);
    }
    return keep(udp::PortGroup::open(address, port_));
}

Status UdpSockets::take_over(const GidEntry& address) {
    return keep(udp::PortGroup::take_over(address, port_));
}

Status UdpSockets::keep(Result<udp::PortGroup> group) {
    URXE_TRY(group);
    port_ = group->port();
    Endpoint& endpoint = endpoints_.emplace_back(std::move(*group));
    read_from(endpoint.group.own_socket(), endpoint.watch);
    return {};
}

UdpSockets::Endpoint* UdpSockets::find(const Gid& address) {
    const auto found = std::ranges::find_if(endpoints_, [&](const Endpoint& endpoint) {
        return endpoint.group.address().gid == address;
    });
    return found == endpoints_.end() ? nullptr : &*found;
}

void UdpSockets::read_from(udp::ReceiveSocket& socket, std::optional<Watch>& watch) {
    watch.emplace(loop_, socket.descriptor(), [this, &socket] { inbox_.read(socket, receiver_); });
}

}  // namespace urxe::broker
