// A UDP socket that packets leave from, and the addressing of each datagram.
#pragma once

#include "base/error.h"
#include "net/os/fd.h"
#include "net/udp/socket.h"
#include "rxe/wire/ip.h"

#include <sys/socket.h>

#include <array>
#include <span>

namespace urxe::udp {

// It is unconnected and forbids fragments, since only then is the IPv4 identification known, which
// the ICRC covers: it is 0, and counts up within a datagram that the kernel cuts.
class SendSocket {
public:
    // For destinations of the same family as this one.
    static Result<SendSocket> open(const Gid& destination);

    // Sends from a socket that is bound to `address` and `port`, and that someone else owns.
    static SendSocket borrow(const Fd& socket, const Gid& address, std::uint16_t port);
    // One that refuses every message.
    SendSocket() = default;

    [[nodiscard]] int descriptor() const { return descriptor_; }
    [[nodiscard]] const Gid& address() const { return address_; }
    [[nodiscard]] std::uint16_t port() const { return port_; }
    [[nodiscard]] bool can_segment() const { return can_segment_; }
    // Tells network namespaces apart, from Linux 5.14 on.
    [[nodiscard]] std::uint64_t network() const;

    // Never blocks. Says how many messages left; if none did, errno says why.
    [[nodiscard]] std::size_t send(std::span<mmsghdr> messages) const;

private:
    Fd owned_;
    int descriptor_ = -1;
    Gid address_;
    std::uint16_t port_ = 0;
    bool can_segment_ = false;
};

// Everything that a message header points to. It must stay in place until the message is sent.
class Envelope {
public:
    // With a `segment_size`, the kernel cuts the bytes into packets of that size (GSO).
    msghdr address(const SendSocket& socket, const Route& route, std::uint32_t ifindex,
                   std::uint16_t port, Bytes bytes, std::uint16_t segment_size = 0);

private:
    static constexpr std::size_t control_size =
        CMSG_SPACE(sizeof(in6_pktinfo)) + 3 * CMSG_SPACE(sizeof(int));

    SocketAddress destination_;
    iovec bytes_{};
    alignas(cmsghdr) std::array<std::byte, control_size> control_{};
};

// Why the kernel refused a packet with this errno.
Error explain_refusal(int code, const Route& route, std::size_t packet_size);

}  // namespace urxe::udp
