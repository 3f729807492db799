#include "net/control/cm/socket_address.h"

#include "net/udp/socket.h"
#include "rxe/wire/route.h"

#include "net/control/cm/abi.h"

#include <bit>

namespace urxe::cm {

using Ipv4 = std::array<std::uint8_t, 4>;

Result<SocketAddress> SocketAddress::parse(Bytes sockaddr) {
    const auto ipv6 = from_bytes<sockaddr_in6>(sockaddr);
    const auto ipv4 = from_bytes<sockaddr_in>(sockaddr);
    switch (ipv6.sin6_family) {
        case AF_UNSPEC: return SocketAddress{};
        case AF_INET:
            return of(Gid::from_ipv4(std::bit_cast<Ipv4>(ipv4.sin_addr)), ntohs(ipv4.sin_port));
        case AF_INET6:
            return SocketAddress{AF_INET6, Gid::from_ipv6(ipv6.sin6_addr.s6_addr),
                                 ntohs(ipv6.sin6_port), ipv6.sin6_scope_id};
        default:
            // No reason, for librdmacm tries AF_IB in every program, to see whether it works.
            return Failure(Error{.code = EAFNOSUPPORT});
    }
}

SocketAddress SocketAddress::of(const Gid& ip, std::uint16_t port, std::uint32_t scope) {
    return {static_cast<sa_family_t>(ip.is_ipv4() ? AF_INET : AF_INET6), ip, port,
            ip.is_link_local() ? scope : 0};
}

SocketAddress SocketAddress::wildcard(sa_family_t family) {
    return of(family == AF_INET ? Gid::from_ipv4(Ipv4{}) : Gid{}, 0);
}

bool SocketAddress::is_wildcard() const {
    return ip.is_zero() || ip == Gid::from_ipv4(Ipv4{});
}

sockaddr_in6 SocketAddress::to_sockaddr() const {
    if (family == AF_INET) {
        const sockaddr_in ipv4{.sin_family = AF_INET,
                               .sin_port = htons(port),
                               .sin_addr = from_bytes<in_addr>(std::as_bytes(ip.ipv4()))};
        return from_bytes<sockaddr_in6>(bytes_of(ipv4));
    }
    return {.sin6_family = family,
            .sin6_port = htons(port),
            .sin6_addr = std::bit_cast<in6_addr>(ip.raw),
            .sin6_scope_id = scope};
}

socklen_t SocketAddress::sockaddr_size() const {
    switch (family) {
        case AF_INET: return sizeof(sockaddr_in);
        case AF_INET6: return sizeof(sockaddr_in6);
        default: return 0;
    }
}

std::string SocketAddress::to_string() const {
    return ip.is_ipv4() ? fmt::format("{}:{}", ip, port) : fmt::format("[{}]:{}", ip, port);
}

// Connecting a UDP socket asks the routing table, and sends nothing.
Result<Gid> routed_source(const Gid& destination, std::uint32_t interface) {
    auto socket = udp::open_socket(destination);
    URXE_TRY(socket);
    udp::SocketAddress address(destination, roce_udp_port, interface);
    socklen_t size = address.size();
    if (::connect(socket->get(), address.data(), size) != 0 ||
        ::getsockname(socket->get(), address.data(), &size) != 0) {
        return fail_errno(fmt::format("finding a route to {}", destination));
    }
    return address.gid();
}

}  // namespace urxe::cm
