#include "net/udp/socket.h"

#include <netinet/udp.h>
#include <sys/socket.h>

#include <bit>
#include <cstring>

namespace urxe::udp {
namespace {

// A privileged user could have any size. This holds the windows of many senders at once.
constexpr int wanted_buffer_size = 8 << 20;

}  // namespace

SocketAddress::SocketAddress(const Gid& gid, std::uint16_t port, std::uint32_t ifindex) {
    if (gid.is_ipv4()) {
        storage_.ipv4.sin_family = AF_INET;
        storage_.ipv4.sin_port = htons(port);
        std::memcpy(&storage_.ipv4.sin_addr, gid.ipv4().data(), gid.ipv4().size());
    } else {
        storage_.ipv6.sin6_family = AF_INET6;
        storage_.ipv6.sin6_port = htons(port);
        std::memcpy(&storage_.ipv6.sin6_addr, gid.raw.data(), gid.raw.size());
        storage_.ipv6.sin6_scope_id = gid.is_link_local() || gid.is_multicast() ? ifindex : 0;
    }
}

Gid SocketAddress::gid() const {
    if (storage_.any.sa_family == AF_INET) {
        return Gid::from_ipv4(std::bit_cast<std::array<std::uint8_t, 4>>(storage_.ipv4.sin_addr));
    }
    return Gid::from_ipv6(storage_.ipv6.sin6_addr.s6_addr);
}

Result<Fd> open_socket(const Gid& address) {
    Fd socket(::socket(address.is_ipv4() ? AF_INET : AF_INET6,
                       SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
    if (!socket) {
        return fail_errno(fmt::format("cannot open a UDP socket for {}", address));
    }
    if (!address.is_ipv4()) {
        URXE_TRY(set_option(socket, IPPROTO_IPV6, IPV6_V6ONLY, 1));
    }
    return socket;
}

Result<Fd> open_receiving_socket(const Gid& address) {
    Result<Fd> socket = open_socket(address);
    URXE_TRY(socket);
    if (address.is_ipv4()) {
        URXE_TRY(set_option(*socket, IPPROTO_IP, IP_RECVTTL, 1));
        URXE_TRY(set_option(*socket, IPPROTO_IP, IP_RECVTOS, 1));
    } else {
        URXE_TRY(set_option(*socket, IPPROTO_IPV6, IPV6_RECVHOPLIMIT, 1));
        URXE_TRY(set_option(*socket, IPPROTO_IPV6, IPV6_RECVTCLASS, 1));
        // Other RoCE devices send checksum 0.
        try_option(*socket, IPPROTO_UDP, UDP_NO_CHECK6_RX, 1);
        // A new address cannot otherwise be bound until duplicate address detection has ended.
        try_option(*socket, IPPROTO_IP, IP_FREEBIND, 1);
    }
    try_option(*socket, SOL_SOCKET, SO_RXQ_OVFL, 1);
    enlarge_buffer(*socket, SO_RCVBUF);
    return socket;
}

Result<std::uint16_t> bind_socket(const Fd& socket, const GidEntry& address, std::uint16_t port) {
    SocketAddress name(address.gid, port, address.ifindex);
    socklen_t size = name.size();
    if (::bind(socket.get(), name.data(), size) != 0 ||
        ::getsockname(socket.get(), name.data(), &size) != 0) {
        return fail_errno(fmt::format("cannot bind UDP port {} of {}", port, address.gid));
    }
    return name.port();
}

bool try_option(const Fd& socket, int level, int name, int value) {
    return ::setsockopt(socket.get(), level, name, &value, sizeof value) == 0;
}

Status set_option(const Fd& socket, int level, int name, int value) {
    if (!try_option(socket, level, name, value)) {
        return fail_errno(
            fmt::format("cannot set option {} at level {} of a UDP socket", name, level));
    }
    return {};
}

void enlarge_buffer(const Fd& socket, int name) {
    const int forced = name == SO_RCVBUF ? SO_RCVBUFFORCE : SO_SNDBUFFORCE;
    if (!try_option(socket, SOL_SOCKET, forced, wanted_buffer_size)) {
        try_option(socket, SOL_SOCKET, name,
                   wanted_buffer_size);  // the kernel cuts it to the limit
    }
}

}  // namespace urxe::udp
