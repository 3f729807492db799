// The device's limits. Those on the number of objects are in pool/kind.h.
#pragma once

#include "base/error.h"

#include <cstdint>

namespace urxe::limits {

inline constexpr std::uint32_t max_message = 1U << 31;
inline constexpr std::uint32_t max_wr = 1U << 20;  // in a send, receive or shared receive queue
inline constexpr std::uint32_t max_sge = 32;
inline constexpr std::uint32_t max_inline = 1024;
inline constexpr std::uint32_t max_cqe = (1U << 22) - 1;
inline constexpr std::uint32_t max_rd_atomic = 128;
inline constexpr std::uint32_t max_qps_in_group = 64;
inline constexpr std::uint32_t max_shards = 16;  // of one device in one process

// Fast registration, of both kinds.
inline constexpr std::uint32_t max_pages = 1U << 20;
inline constexpr unsigned min_page_shift = 12;
inline constexpr unsigned max_page_shift = 31;
inline constexpr std::uint32_t max_maps_per_fmr = 128;  // between two unmaps

// A smaller ACK timeout (4.096 us * 2^13 is 34 ms) would expire whenever the peer waits for a core.
inline constexpr std::uint8_t min_ack_timeout = 13;

// EINVAL, with the name and the values, unless `value` is from `least` to `most`.
inline Status check_range(std::string_view name, std::uint32_t value, std::uint32_t least,
                          std::uint32_t most) {
    if (value >= least && value <= most) {
        return {};
    }
    return least == most
               ? fail(EINVAL, "{} is {}, and must be {}", name, value, most)
               : fail(EINVAL, "{} is {}, and must be from {} to {}", name, value, least, most);
}

}  // namespace urxe::limits
