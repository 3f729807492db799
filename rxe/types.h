// The numbers of InfiniBand, each a type that carries its own rules.
#pragma once

#include <fmt/format.h>

#include <chrono>
#include <compare>
#include <cstddef>
#include <cstdint>
#include <span>

namespace urxe {

using Bytes = std::span<const std::byte>;
using MutableBytes = std::span<std::byte>;

// This layer reads no clock: whoever drives it says what time it is.
using Duration = std::chrono::nanoseconds;
using Time = std::chrono::time_point<std::chrono::steady_clock, Duration>;
inline constexpr Time never = Time::max();

inline constexpr std::uint32_t mask24 = 0xffffff;

// A packet sequence number: 24 bits that wrap.
class Psn {
public:
    constexpr Psn() = default;
    constexpr explicit Psn(std::uint32_t value) : value_(value & mask24) {}

    [[nodiscard]] constexpr std::uint32_t value() const { return value_; }
    constexpr bool operator==(const Psn&) const = default;

    constexpr Psn operator+(std::uint32_t packets) const { return Psn(value_ + packets); }
    constexpr Psn operator-(std::uint32_t packets) const { return Psn(value_ - packets); }
    constexpr Psn& operator+=(std::uint32_t packets) { return *this = *this + packets; }

    // How far this is ahead of `other`. Half of the space counts as behind, and is negative.
    constexpr std::int32_t operator-(Psn other) const {
        return static_cast<std::int32_t>((value_ - other.value_) << 8) >> 8;
    }

private:
    std::uint32_t value_ = 0;
};

// QP and SRQ numbers are handed to processes in blocks, so a number's high bits name its process.
enum class Block : std::uint16_t {};
inline constexpr unsigned block_shift = 11;
inline constexpr std::uint32_t block_count = 1U << (24 - block_shift);
inline constexpr Block broker_block{0};
inline constexpr Block multicast_block{block_count - 1};  // never handed out

// A queue pair number.
class Qpn {
public:
    constexpr Qpn() = default;
    constexpr explicit Qpn(std::uint32_t value) : value_(value & mask24) {}

    [[nodiscard]] constexpr std::uint32_t value() const { return value_; }
    [[nodiscard]] constexpr Block block() const {
        return static_cast<Block>(value_ >> block_shift);
    }
    constexpr auto operator<=>(const Qpn&) const = default;

private:
    std::uint32_t value_ = 0;
};

inline constexpr Qpn gsi_qpn{1};  // where the connection manager listens
inline constexpr Qpn multicast_qpn{mask24};

// An L_Key or R_Key: the index of a region or window, and a byte that tells its uses apart.
class MemoryKey {
public:
    constexpr MemoryKey() = default;
    constexpr explicit MemoryKey(std::uint32_t value) : value_(value) {}
    constexpr MemoryKey(std::uint32_t index, std::uint8_t tag) : value_(index << 8 | tag) {}

    [[nodiscard]] constexpr std::uint32_t value() const { return value_; }
    [[nodiscard]] constexpr std::uint32_t index() const { return value_ >> 8; }
    [[nodiscard]] constexpr std::uint8_t tag() const { return static_cast<std::uint8_t>(value_); }
    constexpr bool operator==(const MemoryKey&) const = default;

private:
    std::uint32_t value_ = 0;
};

inline constexpr std::uint16_t default_pkey = 0xffff;

}  // namespace urxe

// All three are shown in hexadecimal, as perftest and the ibv_* examples show them.
template <class T>
    requires std::same_as<T, urxe::Psn> || std::same_as<T, urxe::Qpn> ||
             std::same_as<T, urxe::MemoryKey>
struct fmt::formatter<T, char> {
    constexpr auto parse(format_parse_context& context) { return context.begin(); }
    auto format(T number, format_context& context) const {
        return fmt::format_to(context.out(), "{:#x}", number.value());
    }
};
