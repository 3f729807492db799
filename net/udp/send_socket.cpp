#include "net/udp/send_socket.h"

#include "net/udp/system_calls.h"

#include <netinet/udp.h>

#include <cstring>
#include <system_error>

namespace urxe::udp {
namespace {

constexpr std::uint8_t usual_traffic_class = Route::ecn_capable;

template <class Value>
void add_control(msghdr& message, int level, int type, const Value& value) {
    auto* control = reinterpret_cast<cmsghdr*>(static_cast<std::byte*>(message.msg_control) +
                                               message.msg_controllen);
    control->cmsg_len = CMSG_LEN(sizeof value);
    control->cmsg_level = level;
    control->cmsg_type = type;
    std::memcpy(CMSG_DATA(control), &value, sizeof value);
    message.msg_controllen += CMSG_SPACE(sizeof value);
}

// Elsewhere the routing table chooses, which also keeps traffic to this host off the wire.
bool needs_interface(const Route& route) {
    return route.destination.is_multicast() || route.destination.is_link_local() ||
           route.source.is_link_local();
}

// The source address is pinned because the ICRC covers it.
void add_source(msghdr& message, const Gid& address, std::uint32_t ifindex) {
    if (address.is_ipv4()) {
        in_pktinfo source{.ipi_ifindex = static_cast<int>(ifindex)};
        std::memcpy(&source.ipi_spec_dst, address.ipv4().data(), sizeof source.ipi_spec_dst);
        add_control(message, IPPROTO_IP, IP_PKTINFO, source);
    } else {
        in6_pktinfo source{.ipi6_addr = {}, .ipi6_ifindex = ifindex};
        std::memcpy(&source.ipi6_addr, address.raw.data(), sizeof source.ipi6_addr);
        add_control(message, IPPROTO_IPV6, IPV6_PKTINFO, source);
    }
}

// What equals the socket's own setting is left out: the kernel allocates memory for a long list.
void add_route(msghdr& message, const SendSocket& socket, const Route& route,
               std::uint32_t ifindex) {
    const bool is_ipv4 = route.destination.is_ipv4();
    const int level = is_ipv4 ? IPPROTO_IP : IPPROTO_IPV6;
    if (ifindex != 0 || socket.address() != route.source) {
        add_source(message, route.source, ifindex);
    }
    // Unicast gets the hop limit of the routing table, as it does from Linux's RoCE drivers.
    if (route.destination.is_multicast()) {
        add_control(message, level, is_ipv4 ? IP_TTL : IPV6_HOPLIMIT, int{route.hop_limit});
    }
    if (route.traffic_class != usual_traffic_class) {
        add_control(message, level, is_ipv4 ? IP_TOS : IPV6_TCLASS, int{route.traffic_class});
    }
}

}  // namespace

msghdr Envelope::address(const SendSocket& socket, const Route& route, std::uint32_t ifindex,
                         std::uint16_t port, Bytes bytes, std::uint16_t segment_size) {
    destination_ = SocketAddress(route.destination, port, ifindex);
    bytes_ = {.iov_base = const_cast<std::byte*>(bytes.data()), .iov_len = bytes.size()};
    msghdr message{};
    message.msg_name = destination_.data();
    message.msg_namelen = destination_.size();
    message.msg_iov = &bytes_;
    message.msg_iovlen = 1;
    message.msg_control = control_.data();
    add_route(message, socket, route, needs_interface(route) ? ifindex : 0);
    if (segment_size != 0) {
        add_control(message, IPPROTO_UDP, UDP_SEGMENT, segment_size);
    }
    return message;
}

Result<SendSocket> SendSocket::open(const Gid& destination) {
    Result<Fd> socket = open_socket(destination);
    URXE_TRY(socket);
    const Gid any = destination.is_ipv4() ? Gid::from_ipv4(std::array<std::uint8_t, 4>{}) : Gid();
    try_option(*socket, SOL_SOCKET, SO_RCVBUF, 0);  // nobody reads it
    return bind_socket(*socket, {.gid = any}, 0).map([&](std::uint16_t port) {
        SendSocket opened = borrow(*socket, any, port);
        opened.owned_ = std::move(*socket);
        return opened;
    });
}

SendSocket SendSocket::borrow(const Fd& socket, const Gid& address, std::uint16_t port) {
    if (address.is_ipv4()) {
        try_option(socket, IPPROTO_IP, IP_MTU_DISCOVER, IP_PMTUDISC_DO);
        try_option(socket, IPPROTO_IP, IP_MULTICAST_LOOP, 0);
        try_option(socket, IPPROTO_IP, IP_TOS, usual_traffic_class);
    } else {
        try_option(socket, IPPROTO_IPV6, IPV6_MTU_DISCOVER, IPV6_PMTUDISC_DO);
        try_option(socket, IPPROTO_IPV6, IPV6_MULTICAST_LOOP, 0);
        try_option(socket, IPPROTO_IPV6, IPV6_TCLASS, usual_traffic_class);
    }
    enlarge_buffer(socket, SO_SNDBUF);
    SendSocket borrowed;
    borrowed.descriptor_ = socket.get();
    borrowed.address_ = address;
    borrowed.port_ = port;
    // A kernel without GSO would ignore the request in a message, and send one long datagram.
    borrowed.can_segment_ = try_option(socket, IPPROTO_UDP, UDP_SEGMENT, 0);
    return borrowed;
}

std::uint64_t SendSocket::network() const {
    std::uint64_t cookie = 0;
    socklen_t size = sizeof cookie;
    ::getsockopt(descriptor_, SOL_SOCKET, SO_NETNS_COOKIE, &cookie, &size);
    return cookie;
}

std::size_t SendSocket::send(std::span<mmsghdr> messages) const {
    return send_messages(descriptor_, messages);
}

Error explain_refusal(int code, const Route& route, std::size_t packet_size) {
    if (code == EMSGSIZE) {
        return {code,
                fmt::format("the path MTU is too large for the link to {}: an IP packet of {} "
                            "bytes does not fit; lower the QP's path_mtu or raise the "
                            "interface's MTU",
                            route.destination,
                            wire::ip_header_size(route) + wire::udp_header_size + packet_size)};
    }
    return {code, fmt::format("cannot send from {} to {}: {}", route.source, route.destination,
                              std::generic_category().message(code))};
}

}  // namespace urxe::udp
