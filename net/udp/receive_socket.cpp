#include "net/udp/receive_socket.h"

#include "net/udp/socket.h"

#include <linux/sock_diag.h>
#include <sys/socket.h>

#include <array>
#include <cstring>

namespace urxe::udp {
namespace {

// A socket that has served another process does not start at 0.
std::uint32_t overflows_so_far(const Fd& socket) {
    std::array<std::uint32_t, SK_MEMINFO_VARS> figures{};
    socklen_t size = sizeof figures;
    ::getsockopt(socket.get(), SOL_SOCKET, SO_MEMINFO, figures.data(), &size);
    return figures[SK_MEMINFO_DROPS];
}

}  // namespace

ReceiveSocket::ReceiveSocket(Fd socket, const Gid& address, std::uint16_t port)
    : socket_(std::move(socket)),
      address_(address),
      port_(port),
      overflows_(overflows_so_far(socket_)) {}

std::uint32_t ReceiveSocket::count_overflows() const {
    return overflows_so_far(socket_);
}

Result<ReceiveSocket> ReceiveSocket::join(const Gid& group, std::uint32_t ifindex,
                                          std::uint16_t port) {
    Result<Fd> socket = open_receiving_socket(group);
    URXE_TRY(socket);
    URXE_TRY(set_option(*socket, SOL_SOCKET, SO_REUSEADDR, 1));
    const int level = group.is_ipv4() ? IPPROTO_IP : IPPROTO_IPV6;
    // Or it would get the group's packets from any interface on which anyone has joined.
    try_option(*socket, level, group.is_ipv4() ? IP_MULTICAST_ALL : IPV6_MULTICAST_ALL, 0);
    const Result<std::uint16_t> bound = bind_socket(*socket, {group, ifindex}, port);
    if (!bound) {
        return Failure(bound.error());
    }

    SocketAddress name(group, 0, ifindex);
    group_req request{.gr_interface = ifindex, .gr_group = {}};
    std::memcpy(&request.gr_group, name.data(), name.size());
    if (::setsockopt(socket->get(), level, MCAST_JOIN_GROUP, &request, sizeof request) != 0) {
        return fail_errno(fmt::format("cannot join {} on interface {}", group, ifindex));
    }
    return ReceiveSocket(std::move(*socket), group, *bound);
}

}  // namespace urxe::udp
