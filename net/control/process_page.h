// The memory in which a process counts, and which its broker reads.
#pragma once

#include "pool/kind.h"
#include "pool/usage.h"
#include "rxe/counters.h"
#include "rxe/limits.h"

#include <algorithm>
#include <atomic>
#include <span>

namespace urxe::broker {

// The broker keeps it mapped, so the counts survive the process.
struct ProcessPage {
    struct alignas(128) Shard {
        Counters counters;
    };

    // Those that have ever counted. The memory of the others stays untouched.
    [[nodiscard]] std::span<const Shard> used_shards() const {
        return std::span(shards).first(std::min<std::size_t>(shard_count, limits::max_shards));
    }

    PerKind<PoolUsage> pools;
    // Set by the broker when it must hear of each creation: for a profile, or to fail one.
    std::atomic<bool> must_ask;
    std::atomic<std::uint32_t> shard_count;
    std::array<Shard, limits::max_shards> shards;
};

}  // namespace urxe::broker
