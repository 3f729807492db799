// CRC-32 as Ethernet and zlib have it. Start with 0, and pass each result on to the next call.
#pragma once

#include "rxe/types.h"

namespace urxe::wire {

std::uint32_t crc32(std::uint32_t crc, Bytes bytes);

// The result is that of the copy, even if another thread changes `bytes` meanwhile.
std::uint32_t copy_with_crc32(std::uint32_t crc, Bytes bytes, std::byte* target);

}  // namespace urxe::wire
