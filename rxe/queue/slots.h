// The memory of a queue: a ring of equal slots, each an entry and perhaps bytes that follow it.
#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <type_traits>

namespace urxe {

// Indexed by counters that run freely and wrap. A page is touched only when a slot in it is used.
template <class Entry>
class Slots {
    static_assert(std::is_trivially_destructible_v<Entry>);

public:
    // Has room for `count` entries at least, and for `most` at most.
    Slots(std::uint32_t count, std::uint32_t most, std::size_t extra_bytes = 0)
        : capacity_(count == 0 ? 0 : std::min(std::bit_ceil(count), most)),
          mask_(std::bit_ceil(count) - 1),
          stride_(static_cast<std::uint32_t>(sizeof(Entry) + (extra_bytes + 7) / 8 * 8)),
          memory_(static_cast<std::byte*>(
              ::operator new(count == 0 ? 0 : (std::size_t{mask_} + 1) * stride_))) {}

    [[nodiscard]] std::uint32_t capacity() const { return capacity_; }

    [[nodiscard]] void* address(std::uint32_t counter) const {
        return memory_.get() + std::size_t{counter & mask_} * stride_;
    }
    Entry& operator[](std::uint32_t counter) const {
        return *static_cast<Entry*>(address(counter));
    }

private:
    struct Free {
        void operator()(std::byte* memory) const { ::operator delete(memory); }
    };

    std::uint32_t capacity_;
    std::uint32_t mask_;
    std::uint32_t stride_;
    std::unique_ptr<std::byte, Free> memory_;
};

}  // namespace urxe
