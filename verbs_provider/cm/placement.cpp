#include "verbs_provider/cm/placement.h"

#include <algorithm>
#include <tuple>

namespace urxe::provider {
namespace {

std::optional<Placement> placement_for_bind(const auto& body) {
    const auto source = cm::SocketAddress::parse(cm::bytes_of(body.addr));
    return source ? std::optional(Placement{*source}) : std::nullopt;
}

std::optional<Placement> placement_for_resolve(const auto& body) {
    const auto source = cm::SocketAddress::parse(cm::bytes_of(body.src_addr));
    const auto destination = cm::SocketAddress::parse(cm::bytes_of(body.dst_addr));
    return source && destination ? std::optional(Placement{*source, *destination}) : std::nullopt;
}

std::ptrdiff_t longest_common_prefix(const Port& port, const Gid& address) {
    std::ptrdiff_t longest = 0;
    for (const GidEntry& own : port.gids) {
        const auto* end = std::ranges::mismatch(own.gid.raw, address.raw).in1;
        longest = std::max(longest, end - own.gid.raw.begin());
    }
    return longest;
}

}  // namespace

std::optional<Placement> Placement::of(const cm::Command& command) {
    switch (command.number) {
        case RDMA_USER_CM_CMD_BIND_IP: return placement_for_bind(command.as<rdma_ucm_bind_ip>());
        case RDMA_USER_CM_CMD_BIND: return placement_for_bind(command.as<rdma_ucm_bind>());
        case RDMA_USER_CM_CMD_RESOLVE_IP:
            return placement_for_resolve(command.as<rdma_ucm_resolve_ip>());
        case RDMA_USER_CM_CMD_RESOLVE_ADDR:
            return placement_for_resolve(command.as<rdma_ucm_resolve_addr>());
        default: return std::nullopt;
    }
}

std::size_t Placement::choose(std::span<const Port> ports) const {
    const cm::SocketAddress peer = source.is_wildcard() ? destination.value_or(source) : source;
    // The routing table has one source for all of 127.0.0.0/8.
    const Gid routed =
        peer.ip.is_loopback() ? Gid{} : cm::routed_source(peer.ip, peer.scope).value_or(Gid{});
    const auto fitness = [&](const Port& port) {
        return std::tuple(port.index_of(peer.ip).has_value(), port.index_of(routed).has_value(),
                          port.active, longest_common_prefix(port, peer.ip));
    };
    return std::ranges::max_element(ports, {}, fitness) - ports.begin();
}

}  // namespace urxe::provider
