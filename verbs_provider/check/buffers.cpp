#include "verbs_provider/check/buffers.h"

#include "rxe/memory/mr.h"
#include "rxe/wire/crc.h"

#include <algorithm>
#include <vector>

namespace urxe::provider::check {
namespace {

std::optional<std::uintptr_t> address_of(const Device& device, const ibv_sge& sge) {
    const MemoryKey key(sge.lkey);
    const Mr* mr = device.find<Mr>(key.index());
    if (mr == nullptr || mr->key() != key || mr->type() != Mr::Type::ordinary || sge.length == 0) {
        return std::nullopt;
    }
    const std::optional<Grant>& grant = mr->grant();
    if (!grant || !grant->covers(sge.addr, sge.length)) {
        return std::nullopt;
    }
    return mr->spec().address + (sge.addr - grant->address);
}

}  // namespace

std::optional<std::uint32_t> checksum_of(const Device& device, std::span<const ibv_sge> sges) {
    std::uint32_t crc = 0;
    std::vector<std::byte> piece;
    for (const ibv_sge& sge : sges) {
        const auto address = address_of(device, sge);
        for (std::size_t done = 0; address && done < sge.length; done += piece.size()) {
            piece.resize(std::min<std::size_t>(sge.length - done, max_burst_bytes));
            if (!device.host().memory().read(*address + done, piece)) {
                return std::nullopt;
            }
            crc = wire::crc32(crc, piece);
        }
    }
    return crc;
}

bool is_mapped(const Device& device, std::span<const ibv_sge> sges) {
    return std::ranges::all_of(sges, [&](const ibv_sge& sge) {
        const auto address = address_of(device, sge);
        return !address || device.host().memory().check(*address, sge.length, false);
    });
}

}  // namespace urxe::provider::check
