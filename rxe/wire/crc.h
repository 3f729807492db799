// CRC-32 as Ethernet and zlib have it. Start with 0, and pass each result on to the next call.
#pragma once

#include "rxe/types.h"

#include <vector>

namespace urxe::wire {

std::uint32_t crc32(std::uint32_t crc, Bytes bytes);

// The result is that of the copy, even if another thread changes `bytes` meanwhile.
std::uint32_t copy_with_crc32(std::uint32_t crc, Bytes bytes, std::byte* target);

// One way to do those two.
struct CrcMethod {
    decltype(&crc32) compute;
    decltype(&copy_with_crc32) copy;
};

// The ones that this processor can run. The first is the fastest, and the one in use.
std::vector<CrcMethod> crc_methods();

}  // namespace urxe::wire
