#include "tools/broker/cm/resolution.h"

namespace urxe::cm {
namespace {

// The first GID of the wanted family. A link-local one is the last choice, and then another family.
std::optional<Gid> default_gid(const Port& port, bool ipv4) {
    const auto rank = [&](const GidEntry& entry) {
        return std::tuple(entry.gid.is_zero(), entry.gid.is_ipv4() != ipv4,
                          entry.gid.is_link_local());
    };
    const auto best = std::ranges::min_element(port.gids, {}, rank);
    if (best == port.gids.end() || best->gid.is_zero()) {
        return std::nullopt;
    }
    return best->gid;
}

// What a wildcard destination of this family stands for.
Gid this_host(const Adapter& adapter, bool ipv4) {
    const Gid loopback = ipv4 ? Gid::ipv4_loopback() : Gid::ipv6_loopback();
    return adapter.carries(loopback) ? loopback
                                     : default_gid(adapter.port(), ipv4).value_or(loopback);
}

Result<Gid> source_for_group(const Port& port, const Gid& group) {
    const auto gid = default_gid(port, group.is_ipv4());
    if (!gid || gid->is_ipv4() != group.is_ipv4()) {
        return fail(EADDRNOTAVAIL, "the device has no address of the same family as {}", group);
    }
    return *gid;
}

Result<Gid> source_for_host(const Adapter& adapter, const SocketAddress& source,
                            const SocketAddress& destination) {
    if (!adapter.reaches_network()) {
        return fail(ENETUNREACH,
                    "{} is not an address of this device; to reach other hosts, name an interface "
                    "with `urxe run --netdev IF`, or give each device its --address",
                    destination.ip);
    }
    if (source.ip.is_loopback() && !adapter.port().index_of(source.ip)) {
        return fail(ENETUNREACH, "{} cannot be reached from {}", destination.ip, source.ip);
    }
    if (!source.is_wildcard()) {
        return source.ip;
    }
    auto routed = adapter.source_towards(destination);
    if (routed && !adapter.port().index_of(*routed)) {
        return fail(ENETUNREACH,
                    "the route to {} leaves from {}, which is not on the interface that --netdev "
                    "names",
                    destination.ip, *routed);
    }
    return routed;
}

}  // namespace

Result<Gid> carrier_of(const Adapter& adapter, const SocketAddress& address) {
    const Port& port = adapter.port();
    if (port.index_of(address.ip)) {
        return address.ip;
    }
    if (const auto gid = default_gid(port, address.ip.is_ipv4());
        gid && adapter.carries(address.ip)) {
        return *gid;
    }
    return fail(EADDRNOTAVAIL,
                "{} is not an address of this device; `urxe status` lists them, and --netdev "
                "or --address chooses them",
                address.ip);
}

Result<Resolution> resolve(const Adapter& adapter, SocketAddress source,
                           SocketAddress destination) {
    const Port& port = adapter.port();
    if (destination.is_wildcard()) {
        destination.ip =
            source.is_wildcard() ? this_host(adapter, destination.ip.is_ipv4()) : source.ip;
    }
    if (!source.is_wildcard() && source.ip.is_ipv4() != destination.ip.is_ipv4()) {
        return fail(EINVAL, "{} and {} are of different families", source.ip, destination.ip);
    }

    const auto own = carrier_of(adapter, destination);
    Result<Gid> chosen = source.ip;
    if (!own && !destination.ip.is_multicast()) {
        chosen = source_for_host(adapter, source, destination);
    } else if (source.is_wildcard()) {
        chosen = own ? Result<Gid>(destination.ip) : source_for_group(port, destination.ip);
    }
    URXE_TRY(chosen);
    source.ip = *chosen;

    auto carrier = carrier_of(adapter, source);
    URXE_TRY(carrier);
    source.scope = source.ip.is_link_local() ? interface_of(port, *carrier) : 0;
    return Resolution{source, destination, {*carrier, own.value_or(destination.ip)}};
}

std::uint32_t interface_of(const Port& port, const Gid& gid) {
    const auto index = port.index_of(gid);
    return index ? port.gids[*index].ifindex : 0;
}

}  // namespace urxe::cm
