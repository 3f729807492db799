// The checks between a key and the memory that it names (IBA 10.6.3 and 10.6.7).
#pragma once

#include "rxe/memory/region.h"

#include <span>

namespace urxe {

// A place in memory that passed its checks. Valid until the shard's lock is released.
struct Place {
    const Storage* storage;
    std::uint64_t offset;
};

// Memory as one QP may reach it. Every call looks its keys up afresh.
class Protection {
public:
    Protection(const Pd& pd, Qpn qp) : pd_(pd), qp_(qp) {}

    // `rights` are the IBV_ACCESS_* flags that the access needs.
    [[nodiscard]] Result<Place> local(const ibv_sge& sge, unsigned rights) const;
    [[nodiscard]] Result<Place> remote(MemoryKey key, std::uint64_t address, std::uint64_t length,
                                       unsigned rights) const;
    // The same for the straight path: null for a refusal, and for memory that is not plain.
    [[nodiscard]] std::byte* plain_local(const ibv_sge& sge, unsigned rights) const;
    [[nodiscard]] std::byte* plain_remote(MemoryKey key, std::uint64_t address,
                                          std::uint64_t length, unsigned rights) const;
    // What a valid key of this PD allows. `role` is what a refusal calls the key.
    [[nodiscard]] Result<const Grant*> grant(MemoryKey key, std::string_view role) const;

    // These take a scatter list as one run of bytes, which must hold the range.
    [[nodiscard]] URXE_APART Status check(std::span<const ibv_sge> sges) const;
    URXE_APART Status gather(std::span<const ibv_sge> sges, std::uint64_t offset,
                             std::uint32_t length, Gather& gather) const;
    Status scatter(std::span<const ibv_sge> sges, std::uint64_t offset, Payload payload,
                   RecentTargets& recent) const;

    [[nodiscard]] URXE_APART Status invalidate(MemoryKey key) const;

private:
    // Null for a refusal.
    [[nodiscard]] const Grant* allow_local(const ibv_sge& sge, unsigned rights) const;
    [[nodiscard]] const Grant* allow_remote(MemoryKey key, std::uint64_t address,
                                            std::uint64_t length, unsigned rights) const;
    [[nodiscard]] Result<Region*> owned(MemoryKey key, std::string_view role) const;
    [[nodiscard]] URXE_COLD Failure refusal(MemoryKey key, std::string_view role,
                                            std::uint64_t address, std::uint64_t length,
                                            unsigned rights) const;

    const Pd& pd_;
    Qpn qp_;
};

}  // namespace urxe
