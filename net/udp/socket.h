// What all of the device's UDP sockets have in common.
#pragma once

#include "base/error.h"
#include "net/os/fd.h"
#include "rxe/port.h"

#include <netinet/in.h>

#include <cstdint>

namespace urxe::udp {

// A GID and a port, as the socket calls take and give them.
class SocketAddress {
public:
    SocketAddress() = default;
    // The interface counts only where the address needs one.
    SocketAddress(const Gid& gid, std::uint16_t port, std::uint32_t ifindex);

    [[nodiscard]] Gid gid() const;
    [[nodiscard]] std::uint16_t port() const { return ntohs(storage_.ipv6.sin6_port); }

    sockaddr* data() { return &storage_.any; }
    // Before it is filled in, there is room for either family.
    [[nodiscard]] socklen_t size() const {
        return storage_.any.sa_family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6);
    }

private:
    union {
        sockaddr_in6 ipv6;
        sockaddr_in ipv4;
        sockaddr any;
    } storage_{};
};

// Non-blocking, closed on exec, and for the family of `address` only.
Result<Fd> open_socket(const Gid& address);

// The same, set up to show the fields of the IP header and to hold as much as is allowed.
Result<Fd> open_receiving_socket(const Gid& address);

// Returns the port, which the kernel chooses if `port` is 0.
Result<std::uint16_t> bind_socket(const Fd& socket, const GidEntry& address, std::uint16_t port);

Status set_option(const Fd& socket, int level, int name, int value);
// For an option that the device can do without.
bool try_option(const Fd& socket, int level, int name, int value);

// Makes SO_RCVBUF or SO_SNDBUF as large as this user may.
void enlarge_buffer(const Fd& socket, int name);

}  // namespace urxe::udp
