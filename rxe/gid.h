// A RoCEv2 GID is an IPv6 address, or an IPv4 address mapped into ::ffff:0:0/96.
#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <compare>
#include <cstdint>
#include <cstring>
#include <optional>
#include <span>
#include <string>

namespace urxe {

struct Gid {
    std::array<std::uint8_t, 16> raw{};

    static Gid from_ipv4(std::span<const std::uint8_t, 4> address);
    static Gid from_ipv6(std::span<const std::uint8_t, 16> address);
    static Gid ipv4_loopback();
    static Gid ipv6_loopback();
    // The usual text of either kind of address.
    static std::optional<Gid> parse(const std::string& text);

    [[nodiscard]] bool is_zero() const { return *this == Gid{}; }
    [[nodiscard]] bool is_ipv4() const {
        static constexpr std::array<std::uint8_t, 12> prefix{0, 0, 0, 0, 0,    0,
                                                             0, 0, 0, 0, 0xff, 0xff};
        return std::memcmp(raw.data(), prefix.data(), prefix.size()) == 0;
    }
    [[nodiscard]] bool is_multicast() const {
        return is_ipv4() ? raw[12] >> 4 == 0xe : raw[0] == 0xff;
    }
    [[nodiscard]] bool is_loopback() const;
    [[nodiscard]] bool is_link_local() const;  // IPv6 only: such an address needs an interface
    [[nodiscard]] std::span<const std::uint8_t, 4> ipv4() const { return std::span(raw).last<4>(); }

    // "192.0.2.1" or "fe80::1".
    [[nodiscard]] std::string to_string() const;

    bool operator==(const Gid& other) const {
        using Halves = std::array<std::uint64_t, 2>;
        const auto ours = std::bit_cast<Halves>(raw);
        const auto theirs = std::bit_cast<Halves>(other.raw);
        return ours[0] == theirs[0] && ours[1] == theirs[1];
    }
    auto operator<=>(const Gid&) const = default;
};

}  // namespace urxe

template <>
struct fmt::formatter<urxe::Gid> {
    static constexpr auto parse(format_parse_context& context) { return context.begin(); }
    static auto format(const urxe::Gid& gid, format_context& context) {
        return fmt::format_to(context.out(), "{}", gid.to_string());
    }
};
