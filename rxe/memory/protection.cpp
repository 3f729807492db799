#include "rxe/memory/protection.h"

#include "rxe/device.h"

namespace urxe {
namespace {

Region* region_at(const Device& device, MemoryKey key) {
    return static_cast<Region*>(device.find_keyed(key.index()));
}

bool is_open(const Region* region, MemoryKey key, const Pd& pd) {
    return region != nullptr && region->key() == key && &region->pd() == &pd && region->grant();
}

bool allows(const Grant& grant, std::uint64_t address, std::uint64_t length, unsigned rights) {
    return (grant.access & rights) == rights && grant.covers(address, length);
}

Place place_in(const Grant& grant, std::uint64_t address) {
    return {grant.storage, grant.offset + (address - grant.address)};
}

std::byte* plain_pointer(const Grant* grant, std::uint64_t address) {
    if (grant == nullptr) {
        return nullptr;
    }
    const Place place = place_in(*grant, address);
    return place.storage->plain_pointer(place.offset);
}

// Calls `visit(place, count)` for each part of the range in a scatter list.
template <class Visit>
Status for_each_part(const Protection& protection, std::span<const ibv_sge> sges,
                     std::uint64_t offset, std::uint32_t length, unsigned rights, Visit visit) {
    for (auto sge = sges.begin(); length > 0; ++sge) {
        if (offset >= sge->length) {
            offset -= sge->length;
            continue;
        }
        const auto count = std::min(length, static_cast<std::uint32_t>(sge->length - offset));
        auto place = protection.local({sge->addr + offset, count, sge->lkey}, rights);
        URXE_TRY(place);
        URXE_TRY(visit(*place, count));
        offset = 0;
        length -= count;
    }
    return {};
}

}  // namespace

const Grant* Protection::allow_local(const ibv_sge& sge, unsigned rights) const {
    const MemoryKey key(sge.lkey);
    const Region* region = region_at(pd_.device(), key);
    if (is_open(region, key, pd_) && region->kind() != Kind::mw &&
        allows(*region->grant(), sge.addr, sge.length, rights)) [[likely]] {
        return &*region->grant();
    }
    return nullptr;
}

const Grant* Protection::allow_remote(MemoryKey key, std::uint64_t address, std::uint64_t length,
                                      unsigned rights) const {
    const Region* region = region_at(pd_.device(), key);
    if (is_open(region, key, pd_) && region->grant()->qp.value_or(qp_) == qp_ &&
        allows(*region->grant(), address, length, rights)) [[likely]] {
        return &*region->grant();
    }
    return nullptr;
}

std::byte* Protection::plain_local(const ibv_sge& sge, unsigned rights) const {
    return plain_pointer(allow_local(sge, rights), sge.addr);
}

std::byte* Protection::plain_remote(MemoryKey key, std::uint64_t address, std::uint64_t length,
                                    unsigned rights) const {
    return plain_pointer(allow_remote(key, address, length, rights), address);
}

Result<Place> Protection::local(const ibv_sge& sge, unsigned rights) const {
    if (const Grant* given = allow_local(sge, rights)) [[likely]] {
        return place_in(*given, sge.addr);
    }
    const MemoryKey key(sge.lkey);
    const Region* region = region_at(pd_.device(), key);
    if (region != nullptr && region->kind() == Kind::mw) {
        return fail(EACCES, "lkey {} is the key of a window, which serves only as an rkey", key);
    }
    return refusal(key, "lkey", sge.addr, sge.length, rights);
}

Result<Place> Protection::remote(MemoryKey key, std::uint64_t address, std::uint64_t length,
                                 unsigned rights) const {
    if (const Grant* given = allow_remote(key, address, length, rights)) [[likely]] {
        return place_in(*given, address);
    }
    return refusal(key, "rkey", address, length, rights);
}

Failure Protection::refusal(MemoryKey key, std::string_view role, std::uint64_t address,
                            std::uint64_t length, unsigned rights) const {
    auto found = grant(key, role);
    if (!found) {
        return Failure(std::move(found.error()));
    }
    const Grant& given = **found;
    if (given.qp.value_or(qp_) != qp_) {
        return fail(EACCES, "{} {} is of a window that is bound to QP {}", role, key, *given.qp);
    }
    if (const unsigned missing = rights & ~given.access; missing != 0) {
        return fail(EACCES, "{} {} lacks {}: it has {}", role, key, access_names(missing),
                    access_names(given.access));
    }
    return fail(EACCES, "{} bytes at {:#x} are outside {} {}, which has {} bytes at {:#x}", length,
                address, role, key, given.length, given.address);
}

Result<Region*> Protection::owned(MemoryKey key, std::string_view role) const {
    Region* region = region_at(pd_.device(), key);
    if (region == nullptr) {
        return fail(EACCES, "{} {} names no region: it is wrong, or was deregistered", role, key);
    }
    if (region->key() != key) {
        return fail(EACCES, "{} {} is wrong or stale: that {} now has the key {}", role, key,
                    info(region->kind()).name, region->key());
    }
    if (&region->pd() != &pd_) {
        return fail(EACCES, "{} {} belongs to another PD than the queue", role, key);
    }
    return region;
}

Result<const Grant*> Protection::grant(MemoryKey key, std::string_view role) const {
    auto region = owned(key, role);
    URXE_TRY(region);
    const std::optional<Grant>& given = (*region)->grant();
    if (!given) {
        return fail(EACCES, "{} {} is not valid: its {} is invalidated, or has no memory yet", role,
                    key, info((*region)->kind()).name);
    }
    return &*given;
}

Status Protection::check(std::span<const ibv_sge> sges) const {
    for (const ibv_sge& sge : sges) {
        if (sge.length > 0) {
            URXE_TRY(local(sge, 0));
        }
    }
    return {};
}

Status Protection::gather(std::span<const ibv_sge> sges, std::uint64_t offset, std::uint32_t length,
                          Gather& gather) const {
    return for_each_part(*this, sges, offset, length, 0, [&](Place place, std::uint32_t count) {
        return place.storage->read(place.offset, count, gather);
    });
}

Status Protection::scatter(std::span<const ibv_sge> sges, std::uint64_t offset, Payload payload,
                           RecentTargets& recent) const {
    return for_each_part(*this, sges, offset, payload.size(), IBV_ACCESS_LOCAL_WRITE,
                         [&](Place place, std::uint32_t count) {
                             return place.storage->write(place.offset, count, payload, recent);
                         });
}

Status Protection::invalidate(MemoryKey key) const {
    auto region = owned(key, "key");
    URXE_TRY(region);
    return (*region)->invalidate(qp_);
}

}  // namespace urxe
