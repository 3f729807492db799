// An IP address and a port, as a program gives them to librdmacm.
#pragma once

#include "base/error.h"
#include "rxe/gid.h"
#include "rxe/types.h"

#include <netinet/in.h>

namespace urxe::cm {

struct SocketAddress {
    sa_family_t family = AF_UNSPEC;
    Gid ip;
    std::uint16_t port = 0;
    std::uint32_t scope = 0;  // the interface of a link-local address

    // From a sockaddr_in or a sockaddr_in6. One that is all zero gives AF_UNSPEC.
    static Result<SocketAddress> parse(Bytes sockaddr);
    static SocketAddress of(const Gid& ip, std::uint16_t port, std::uint32_t scope = 0);
    static SocketAddress wildcard(sa_family_t family);

    [[nodiscard]] bool is_wildcard() const;
    // Begins with a sockaddr_in if the family is AF_INET.
    [[nodiscard]] sockaddr_in6 to_sockaddr() const;
    [[nodiscard]] socklen_t sockaddr_size() const;
    // "192.0.2.1:7174" or "[::1]:7174".
    [[nodiscard]] std::string to_string() const;
};

// The source address that the routing table gives. `interface` is for a link-local destination.
Result<Gid> routed_source(const Gid& destination, std::uint32_t interface);

}  // namespace urxe::cm
