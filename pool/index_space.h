// 24-bit numbers for objects, and the constant-time way back from a number to its object.
#pragma once

#include "base/error.h"
#include "pool/pooled.h"

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

namespace urxe {

// Numbers rotate: one that was freed comes back only after all others had their turn, so a stale
// packet finds nothing.
class IndexSpace {
public:
    static constexpr unsigned block_bits = 11;
    static constexpr std::uint32_t block_size = 1U << block_bits;
    static constexpr std::uint32_t blocks = 1U << (24 - block_bits);

    // A space can have several parts, each with blocks of its own. This names the `nth` of one.
    using BlockSource = std::function<Result<std::uint32_t>(std::size_t part, std::size_t nth)>;

    // Each part begins at `first` within its first block.
    explicit IndexSpace(BlockSource source, std::size_t first = 0)
        : source_(std::move(source)), first_(first % block_size) {}

    // The number that the next `insert` should use. It takes nothing yet.
    Result<std::uint32_t> next_free(std::size_t part = 0);
    void insert(std::uint32_t index, Pooled& object) noexcept;
    void erase(std::uint32_t index) noexcept;

    [[nodiscard]] Pooled* find(std::uint32_t index) const {
        const std::uint32_t block = index >> block_bits;
        return block < blocks && tables_[block] ? tables_[block]->objects[index % block_size]
                                                : nullptr;
    }

    // `visit` may not create or destroy objects of this space.
    void for_each(const std::function<void(Pooled&)>& visit) const;

private:
    struct Table {
        std::size_t part = 0;
        std::array<Pooled*, block_size> objects{};
    };
    struct Part {
        std::vector<std::uint32_t> blocks;
        std::size_t cursor = 0;  // a position in those, laid end to end
        std::size_t size = 0;
    };

    Status grow(std::size_t part);

    BlockSource source_;
    std::size_t first_;
    std::array<std::unique_ptr<Table>, blocks> tables_;
    std::vector<Part> parts_;
};

}  // namespace urxe
