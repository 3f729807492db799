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

    // Names the `nth` block of numbers that this space may use.
    using BlockSource = std::function<Result<std::uint32_t>(std::size_t nth)>;

    explicit IndexSpace(BlockSource source) : source_(std::move(source)) {}

    // The number that the next `insert` should use. It takes nothing yet.
    Result<std::uint32_t> next_free();
    void insert(std::uint32_t index, Pooled& object) noexcept;
    void erase(std::uint32_t index) noexcept;

    [[nodiscard]] Pooled* find(std::uint32_t index) const {
        const std::uint32_t block = index >> block_bits;
        return block < blocks && tables_[block] ? (*tables_[block])[index % block_size] : nullptr;
    }

    // `visit` may not create or destroy objects of this space.
    void for_each(const std::function<void(Pooled&)>& visit) const;

private:
    using Table = std::array<Pooled*, block_size>;

    Status grow();

    BlockSource source_;
    std::array<std::unique_ptr<Table>, blocks> tables_;
    std::vector<std::uint32_t> owned_;
    std::size_t cursor_ = 0;  // a position in the owned blocks, laid end to end
    std::size_t size_ = 0;
};

}  // namespace urxe
