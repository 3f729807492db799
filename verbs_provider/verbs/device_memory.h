// Device memory: the program reaches it only by copying, and a peer through a zero-based region.
#pragma once

#include <cstdint>

namespace urxe::provider {

inline constexpr std::uint64_t device_memory_size = 16U << 20;  // for each context

}  // namespace urxe::provider
