// Memory for objects of one size, in slabs: addresses are stable, and memory follows use.
#pragma once

#include "pool/usage.h"

#include <boost/intrusive/list.hpp>

#include <cstddef>
#include <cstdint>

namespace urxe {

class SlabCache {
public:
    SlabCache(std::size_t object_size, PoolUsage& usage);
    SlabCache(const SlabCache&) = delete;
    SlabCache& operator=(const SlabCache&) = delete;
    ~SlabCache();

    // Aligned for any ordinary type. Throws std::bad_alloc.
    [[nodiscard]] void* allocate();
    void release(void* object) noexcept;

    [[nodiscard]] std::size_t size() const { return size_; }

private:
    struct Slot;
    struct alignas(std::max_align_t) Slab : boost::intrusive::list_base_hook<> {
        Slot* free = nullptr;
        std::uint32_t used = 0;
    };

    void grow();
    void discard(Slab& slab) noexcept;

    std::size_t slot_size_;
    std::size_t slab_size_;
    std::size_t slots_per_slab_;
    std::size_t size_ = 0;
    PoolUsage& usage_;
    boost::intrusive::list<Slab> with_room_;  // at most one of them is empty, and it is last
};

}  // namespace urxe
