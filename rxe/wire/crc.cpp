#include "rxe/wire/crc.h"

#include "base/speed.h"
#include "rxe/wire/crc_x86.h"

#include <libdeflate.h>

#include <algorithm>

namespace urxe::wire {
namespace {

std::uint32_t compute_portably(std::uint32_t crc, Bytes bytes) {
    return bytes.empty() ? crc : libdeflate_crc32(crc, bytes.data(), bytes.size());
}

std::uint32_t copy_portably(std::uint32_t crc, Bytes bytes, std::byte* target) {
    std::ranges::copy(bytes, target);
    return compute_portably(crc, {target, bytes.size()});
}

URXE_COLD CrcMethod find_fastest() {
    return crc_methods().front();
}

const CrcMethod& fastest() {
    static const CrcMethod method = find_fastest();
    return method;
}

}  // namespace

std::vector<CrcMethod> crc_methods() {
    std::vector<CrcMethod> methods = x86_crc_methods();
    methods.push_back({compute_portably, copy_portably});
    return methods;
}

std::uint32_t crc32(std::uint32_t crc, Bytes bytes) {
    return fastest().compute(crc, bytes);
}

std::uint32_t copy_with_crc32(std::uint32_t crc, Bytes bytes, std::byte* target) {
    return fastest().copy(crc, bytes, target);
}

}  // namespace urxe::wire
