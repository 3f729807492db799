#include "rxe/wire/crc.h"

#include <libdeflate.h>

#include <cstring>

namespace urxe::wire {

std::uint32_t crc32(std::uint32_t crc, Bytes bytes) {
    return bytes.empty() ? crc : libdeflate_crc32(crc, bytes.data(), bytes.size());
}

std::uint32_t copy_with_crc32(std::uint32_t crc, Bytes bytes, std::byte* target) {
    std::memcpy(target, bytes.data(), bytes.size());
    return crc32(crc, {target, bytes.size()});
}

}  // namespace urxe::wire
