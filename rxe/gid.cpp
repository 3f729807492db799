#include "rxe/gid.h"

#include <arpa/inet.h>

namespace urxe {

Gid Gid::from_ipv4(std::span<const std::uint8_t, 4> address) {
    Gid gid;
    gid.raw[10] = gid.raw[11] = 0xff;
    std::ranges::copy(address, gid.raw.begin() + 12);
    return gid;
}

Gid Gid::from_ipv6(std::span<const std::uint8_t, 16> address) {
    Gid gid;
    std::ranges::copy(address, gid.raw.begin());
    return gid;
}

Gid Gid::ipv4_loopback() {
    return from_ipv4(std::array<std::uint8_t, 4>{127, 0, 0, 1});
}

Gid Gid::ipv6_loopback() {
    return from_ipv6(in6addr_loopback.s6_addr);
}

std::optional<Gid> Gid::parse(const std::string& text) {
    if (std::array<std::uint8_t, 4> ipv4{}; inet_pton(AF_INET, text.c_str(), ipv4.data()) == 1) {
        return from_ipv4(ipv4);
    }
    Gid gid;
    return inet_pton(AF_INET6, text.c_str(), gid.raw.data()) == 1 ? std::optional(gid)
                                                                  : std::nullopt;
}

bool Gid::is_loopback() const {
    return is_ipv4() ? raw[12] == 127 : *this == ipv6_loopback();
}

bool Gid::is_link_local() const {
    return raw[0] == 0xfe && (raw[1] & 0xc0) == 0x80;
}

std::string Gid::to_string() const {
    std::array<char, INET6_ADDRSTRLEN> text{};
    return is_ipv4() ? inet_ntop(AF_INET, ipv4().data(), text.data(), text.size())
                     : inet_ntop(AF_INET6, raw.data(), text.data(), text.size());
}

}  // namespace urxe
