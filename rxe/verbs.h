// The vocabulary of <infiniband/verbs.h>: what older releases of it lack, and names for messages.
#pragma once

#include <infiniband/verbs.h>

#include <bit>
#include <cstdint>
#include <string>
#include <string_view>

namespace urxe {

// The values are ABI, so a program built against a newer header passes them to any libibverbs.
inline constexpr auto wr_flush = static_cast<ibv_wr_opcode>(14);
inline constexpr auto wr_atomic_write = static_cast<ibv_wr_opcode>(15);
inline constexpr auto wc_flush = static_cast<ibv_wc_opcode>(8);
inline constexpr auto wc_atomic_write = static_cast<ibv_wc_opcode>(9);
inline constexpr unsigned access_flush_global = 1U << 8;
inline constexpr unsigned access_flush_persistent = 1U << 9;
inline constexpr std::uint8_t placement_global = 1;
inline constexpr std::uint8_t placement_persistent = 2;
inline constexpr std::uint8_t selectivity_region = 1;  // else a flush is of a range

// Registers pages in a fast-registration MR.
inline constexpr ibv_wr_opcode wr_register = IBV_WR_DRIVER1;
inline constexpr ibv_wc_opcode wc_register = IBV_WC_DRIVER1;

// What a key can grant a peer. No memory is persistent.
inline constexpr unsigned remote_access = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE |
                                          IBV_ACCESS_REMOTE_ATOMIC | access_flush_global;

// The code is an ibv_mtu, or the four bits that carry one in a CM message.
constexpr std::uint32_t mtu_bytes(unsigned code) {
    return 128U << code;
}
constexpr std::uint8_t mtu_code(std::uint32_t bytes) {
    return static_cast<std::uint8_t>(std::bit_width(bytes / mtu_bytes(IBV_MTU_256)));
}

std::string_view name_of(ibv_qp_type type);
std::string_view name_of(ibv_qp_state state);
std::string_view name_of(ibv_wc_status status);

// "IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ", and the like.
std::string access_names(unsigned access);
std::string qp_attribute_names(unsigned mask);

}  // namespace urxe
