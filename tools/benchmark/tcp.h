// The kernel's TCP, as a rival.
#pragma once

#include "tools/benchmark/harness.h"

#include <arpa/inet.h>
#include <netinet/tcp.h>

#include <cstdint>

namespace urxe::bench {

inline sockaddr_in tcp_address(const char* host, std::uint16_t port) {
    return {.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {inet_addr(host)}};
}

// With port 0, the address gets the one that was free.
inline int listen_at(sockaddr_in& address) {
    const int listener = ::socket(AF_INET, SOCK_STREAM, 0);
    auto* name = reinterpret_cast<sockaddr*>(&address);
    socklen_t size = sizeof address;
    require(::bind(listener, name, size) == 0 && ::listen(listener, 1) == 0 &&
                ::getsockname(listener, name, &size) == 0,
            "listen");
    return listener;
}

inline int without_delay(int socket) {
    const int on = 1;
    require(::setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) == 0, "TCP_NODELAY");
    return socket;
}

inline int accept_from(int listener) {
    return without_delay(::accept(listener, nullptr, nullptr));
}

inline int connect_to(const sockaddr_in& address) {
    const int socket = ::socket(AF_INET, SOCK_STREAM, 0);
    require(::connect(socket, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0,
            "connect");
    return without_delay(socket);
}

}  // namespace urxe::bench
