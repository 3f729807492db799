// Where the CQs of one completion channel were last armed.
#pragma once

#include "net/engine/pacing.h"

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <optional>

namespace urxe {

// A thread that waits at the channel can drive only one shard. That pays if the channel and the
// shard have lately had only each other. Racing calls may lose a count, which does no harm.
class ArmHistory {
public:
    // Records that a CQ of `shard` was armed, and says whether that pays now.
    bool note(std::size_t shard, bool was_shards_last) {
        const bool repeats = was_shards_last && shard == shard_.load(std::memory_order_relaxed);
        const unsigned repeated = repeats ? repeats_.load(std::memory_order_relaxed) + 1 : 0;
        shard_.store(shard, std::memory_order_relaxed);
        repeats_.store(std::min(repeated, pacing::arms_of_a_habit), std::memory_order_relaxed);
        return repeated >= pacing::arms_of_a_habit;
    }

    [[nodiscard]] std::optional<std::size_t> usual_shard() const {
        return repeats_.load(std::memory_order_relaxed) == pacing::arms_of_a_habit
                   ? std::optional(shard_.load(std::memory_order_relaxed))
                   : std::nullopt;
    }

private:
    std::atomic<std::size_t> shard_ = 0;
    std::atomic<unsigned> repeats_ = 0;
};

}  // namespace urxe
