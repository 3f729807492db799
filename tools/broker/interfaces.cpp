#include "tools/broker/interfaces.h"

#include "net/udp/socket.h"
#include "tools/broker/upper_interfaces.h"

#include <ifaddrs.h>
#include <linux/rtnetlink.h>
#include <net/if.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <iterator>
#include <map>
#include <set>

namespace urxe::broker {
namespace {

constexpr std::uint32_t loopback_ifindex = 1;
constexpr unsigned has_carrier = 1U << 16;  // IFF_LOWER_UP, which <net/if.h> lacks

struct HostAddress {
    GidEntry entry;
    bool interface_up = false;
};

std::optional<Gid> gid_of(const sockaddr* address) {
    if (address == nullptr || (address->sa_family != AF_INET && address->sa_family != AF_INET6)) {
        return std::nullopt;
    }
    udp::SocketAddress copy;
    std::memcpy(copy.data(), address,
                address->sa_family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6));
    return copy.gid();
}

// An IPv6 address is tentative, and cannot be bound, until duplicate detection has passed it.
bool is_usable(const GidEntry& entry) {
    if (entry.gid.is_ipv4()) {
        return true;
    }
    const Fd probe(socket(AF_INET6, SOCK_STREAM | SOCK_CLOEXEC, 0));
    udp::SocketAddress address(entry.gid, 0, entry.ifindex);
    return bind(probe.get(), address.data(), address.size()) == 0;
}

// IPv4 comes first, and link-local addresses last. So an index means the same on two hosts, however
// far their duplicate detection has got.
int rank(const GidEntry& entry) {
    if (entry.gid.is_ipv4()) {
        return 0;
    }
    return entry.gid.is_link_local() ? 2 : 1;
}

// Programs take index 0 by default, and recipes for Soft-RoCE take index 1 for the first IPv4
// address. Both must reach other hosts, so they usually hold the same address.
void fill_first_entries(std::vector<GidEntry>& table, const std::vector<GidEntry>& addresses) {
    table.resize(std::max<std::size_t>(table.size(), 2));
    const GidEntry& best = *std::ranges::min_element(addresses, {}, rank);
    if (table[1].gid.is_zero() || rank(best) < rank(table[1])) {
        table[1] = best;
    }
    const bool has_other_index = std::ranges::count(table, table[0]) > 1;
    if (table[0].gid.is_zero() || (has_other_index && rank(addresses.front()) < rank(table[0]))) {
        table[0] = addresses.front();
    }
}

struct HostAddresses {
    std::vector<HostAddress> addresses;
    unsigned flags = 0;  // of the interface that was asked about
};

Result<HostAddresses> read_host(const std::string& interface) {
    ifaddrs* first = nullptr;
    if (getifaddrs(&first) != 0) {
        return fail_errno("cannot list the network interfaces");
    }
    const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> list(first, freeifaddrs);
    HostAddresses host;
    std::multimap<int, HostAddress> by_rank;
    for (const ifaddrs* item = first; item != nullptr; item = item->ifa_next) {
        if (item->ifa_name == interface) {
            host.flags = item->ifa_flags;
        }
        if (const auto gid = gid_of(item->ifa_addr); gid && !gid->is_multicast()) {
            const HostAddress address{{*gid, if_nametoindex(item->ifa_name)},
                                      (item->ifa_flags & IFF_UP) != 0};
            by_rank.emplace(rank(address.entry), address);
        }
    }
    for (auto& [place, address] : by_rank) {
        host.addresses.push_back(address);
    }
    return host;
}

std::uint32_t mtu_of(const std::string& interface) {
    const Fd probe(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
    ifreq request{};
    interface.copy(request.ifr_name, sizeof request.ifr_name - 1);
    return ioctl(probe.get(), SIOCGIFMTU, &request) == 0 ? request.ifr_mtu : 0;
}

std::vector<GidEntry> loopback_addresses() {
    return {{Gid::ipv6_loopback(), loopback_ifindex}, {Gid::ipv4_loopback(), loopback_ifindex}};
}

void add_if_usable(std::vector<GidEntry>& addresses, const GidEntry& entry) {
    if (std::ranges::count(addresses, entry.gid, &GidEntry::gid) == 0 && is_usable(entry)) {
        addresses.push_back(entry);
    }
}

// Shared memory needs no interface, so the loopback addresses work even where the host lacks them.
Attachment whole_host(const HostAddresses& host) {
    Attachment attachment{.ifindex = loopback_ifindex, .addresses = loopback_addresses()};
    for (const HostAddress& address : host.addresses) {
        if (address.interface_up) {
            add_if_usable(attachment.addresses, address.entry);
        }
    }
    return attachment;
}

Attachment one_interface(const HostAddresses& host, const std::string& name) {
    const std::uint32_t ifindex = name.size() < IFNAMSIZ ? if_nametoindex(name.c_str()) : 0;
    Attachment attachment{.present = ifindex != 0,
                          .up = (host.flags & IFF_UP) != 0 && (host.flags & has_carrier) != 0,
                          .ifindex = ifindex,
                          .roce_mtu = roce_mtu_for(mtu_of(name))};
    if (ifindex == loopback_ifindex) {
        for (const GidEntry& entry : loopback_addresses()) {
            if (std::ranges::count(host.addresses, entry, &HostAddress::entry) != 0) {
                add_if_usable(attachment.addresses, entry);
            }
        }
    }
    for (const HostAddress& address : host.addresses) {
        if (address.entry.ifindex == ifindex) {
            add_if_usable(attachment.addresses, address.entry);
        }
    }
    return attachment;
}

// Among addresses of one rank, the interface's own stay first.
void add_addresses_above(Attachment& attachment, const HostAddresses& host) {
    const std::set<std::uint32_t> above = interfaces_above(attachment.ifindex);
    std::vector<GidEntry> upper;
    for (const HostAddress& address : host.addresses) {
        if (address.interface_up && above.contains(address.entry.ifindex) &&
            std::ranges::count(attachment.addresses, address.entry.gid, &GidEntry::gid) == 0) {
            add_if_usable(upper, address.entry);
        }
    }
    std::vector<GidEntry> all;
    std::ranges::merge(attachment.addresses, upper, std::back_inserter(all), {}, rank, rank);
    attachment.addresses = std::move(all);
}

// All of 127.0.0.0/8 is the loopback interface's, though that lists one address. Empty if the host
// lacks the address.
std::string interface_with(const Gid& address) {
    const HostAddresses host = read_host("").value_or(HostAddresses{});
    const Gid listed = address.is_loopback() && address.is_ipv4() ? Gid::ipv4_loopback() : address;
    const auto found = std::ranges::find(host.addresses, listed,
                                         [](const HostAddress& each) { return each.entry.gid; });
    std::array<char, IF_NAMESIZE> name{};
    if (found != host.addresses.end()) {
        if_indextoname(found->entry.ifindex, name.data());
    }
    return name.data();
}

}  // namespace

std::string interface_name(const DeviceOptions& options) {
    if (const std::optional<Gid> address = Gid::parse(options.address)) {
        return interface_with(*address);
    }
    return options.netdev.empty() ? "lo" : options.netdev;
}

Result<Attachment> survey_interfaces(const DeviceOptions& options) {
    const std::string name = interface_name(options);
    Result<HostAddresses> host = read_host(name);
    if (!options.reaches_network() && options.link == LinkChoice::automatic) {
        return whole_host(host.value_or(HostAddresses{}));
    }
    URXE_TRY(host);
    Attachment attachment = one_interface(*host, name);
    if (const std::optional<Gid> address = Gid::parse(options.address)) {
        attachment.addresses.clear();
        if (attachment.present) {
            add_if_usable(attachment.addresses, {*address, attachment.ifindex});
        }
    } else if (options.reaches_network()) {
        add_addresses_above(attachment, *host);
    } else {
        // Another host could reach a socket on any other address, even one of this interface.
        const auto is_open = [](const GidEntry& entry) {
            return std::ranges::count(loopback_addresses(), entry) == 0;
        };
        std::erase_if(attachment.addresses, is_open);
        for (const GidEntry& entry : whole_host(*host).addresses) {
            if (is_open(entry)) {
                attachment.carried.push_back(entry.gid);
            }
        }
    }
    return attachment;
}

std::vector<GidEntry> updated_gid_table(std::vector<GidEntry> table,
                                        const std::vector<GidEntry>& addresses) {
    for (GidEntry& entry : table) {
        if (std::ranges::count(addresses, entry) == 0) {
            entry = {};
        }
    }
    if (!addresses.empty()) {
        fill_first_entries(table, addresses);
    }
    for (const GidEntry& address : addresses) {
        if (std::ranges::count(table, address) != 0) {
            continue;
        }
        if (const auto hole = std::ranges::find(table, GidEntry{}); hole != table.end()) {
            *hole = address;
        } else if (table.size() < gid_table_length) {
            table.push_back(address);
        }
    }
    while (!table.empty() && table.back() == GidEntry{}) {
        table.pop_back();
    }
    return table;
}

InterfaceWatch::InterfaceWatch(EventLoop& loop, Callback callback)
    : socket_(socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_ROUTE)) {
    const sockaddr_nl groups{.nl_family = AF_NETLINK,
                             .nl_groups = RTMGRP_LINK | RTMGRP_IPV4_IFADDR | RTMGRP_IPV6_IFADDR};
    if (bind(socket_.get(), reinterpret_cast<const sockaddr*>(&groups), sizeof groups) != 0) {
        return;
    }
    // The messages are only a signal to look again, so it does not matter if some were lost.
    watch_.emplace(loop, socket_.get(), [this, callback = std::move(callback)] {
        while (recv(socket_.get(), nullptr, 0, MSG_TRUNC) >= 0 || errno == ENOBUFS) {
        }
        callback();
    });
}

}  // namespace urxe::broker
