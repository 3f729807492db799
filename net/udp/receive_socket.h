// A bound UDP socket at which packets arrive. An `Inbox` reads it.
#pragma once

#include "base/error.h"
#include "net/os/fd.h"
#include "rxe/port.h"

#include <algorithm>
#include <cstdint>

namespace urxe::udp {

class ReceiveSocket {
public:
    // Takes over a socket of a `PortGroup`.
    ReceiveSocket(Fd socket, const Gid& address, std::uint16_t port);

    // Joins a multicast group on one interface, for as long as the socket lives. On the loopback
    // interface it also gets what this host sends.
    static Result<ReceiveSocket> join(const Gid& group, std::uint32_t ifindex, std::uint16_t port);

    [[nodiscard]] int descriptor() const { return socket_.get(); }
    [[nodiscard]] const Gid& address() const { return address_; }
    [[nodiscard]] std::uint16_t port() const { return port_; }

    // Asks the kernel for its running count of datagrams that did not fit.
    [[nodiscard]] std::uint32_t count_overflows() const;
    // Takes that count as it came with a datagram, and says how many are news.
    std::uint32_t note_overflows(std::uint32_t total) {
        // A datagram that has waited long carries an old count.
        const auto news = std::max(0, static_cast<std::int32_t>(total - overflows_));
        overflows_ += news;
        return news;
    }

private:
    Fd socket_;
    Gid address_;
    std::uint16_t port_;
    std::uint32_t overflows_;
};

}  // namespace urxe::udp
