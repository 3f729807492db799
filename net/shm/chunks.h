// Lends the chunks of a shard's payload pool to its rings.
#pragma once

#include "net/shm/layout.h"

#include <boost/container/static_vector.hpp>

namespace urxe::shm {

class RingWriter;

class Chunks {
public:
    using Index = std::uint8_t;
    // Enough for one pair of processes to copy side by side at full speed.
    static constexpr std::size_t most_for_a_ring = 8;

    explicit Chunks(PayloadPool& pool) : pool_(pool) {
        for (Index index = PayloadPool::chunk_count; index-- > 0;) {
            free_.push_back(index);
        }
    }

    [[nodiscard]] MutableBytes bytes() const { return pool_.bytes; }

    // A ring gets no more than it leaves to others, so a few stopped peers cannot hold them all.
    [[nodiscard]] bool can_lend(std::size_t borrowed) const {
        return borrowed < std::min(most_for_a_ring, free_.size());
    }
    // The one that came back last, which is the likeliest to be in memory and in the cache.
    Index lend(RingWriter& borrower) {
        const Index index = free_.back();
        free_.pop_back();
        borrowers_[index] = &borrower;
        return index;
    }
    void take_back(Index index) {
        borrowers_[index] = nullptr;
        free_.push_back(index);
    }
    // Null for a chunk that is free.
    [[nodiscard]] const auto& borrowers() const { return borrowers_; }

private:
    PayloadPool& pool_;
    boost::container::static_vector<Index, PayloadPool::chunk_count> free_;
    std::array<RingWriter*, PayloadPool::chunk_count> borrowers_{};
};

}  // namespace urxe::shm
