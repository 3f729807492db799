// The memory behind a region. Nothing else in the device touches the program's memory.
#pragma once

#include "base/error.h"
#include "rxe/host.h"
#include "rxe/limits.h"
#include "rxe/memory/recent_targets.h"
#include "rxe/wire/burst.h"

#include <boost/container/static_vector.hpp>

#include <cstdint>
#include <memory>
#include <optional>
#include <span>

namespace urxe {

// Collects the payload of one burst. It is valid until the shard's lock is released.
class Gather {
public:
    // `scratch` has room for a burst, and receives the bytes that cannot be viewed in place.
    explicit Gather(MutableBytes scratch) : scratch_(scratch) {}

    void add(Bytes piece) {
        pieces_.push_back(piece);
        size_ += static_cast<std::uint32_t>(piece.size());
    }
    // Adds a piece for the caller to fill.
    MutableBytes add_scratch(std::size_t length) {
        const MutableBytes piece = scratch_.subspan(size_, length);
        add(piece);
        return piece;
    }

    [[nodiscard]] Payload payload() const { return {{pieces_.data(), pieces_.size()}, size_}; }

private:
    // Each SGE can begin and end inside a page.
    static constexpr std::size_t max_pieces =
        (max_burst_bytes >> limits::min_page_shift) + 2 * limits::max_sge;

    boost::container::static_vector<Bytes, max_pieces> pieces_;
    MutableBytes scratch_;
    std::uint32_t size_ = 0;
};

// Programs spin on the end of a message, often on a whole word. So the end lands last, and in one
// store where it is aligned.
void copy_in_order(MutableBytes target, const std::byte* source);

// Offsets count from the region's first byte. The caller has checked them against its length.
class Storage {
public:
    Storage() = default;  // reads as zeros, and discards what is written
    // The pages that are mapped at these ranges now, in this order, wherever they go later.
    static Result<Storage> pinned(AddressSpace& memory, std::span<const AddressRange> ranges,
                                  bool writable);
    // Whatever is mapped from this address on, at the moment of each access.
    static Storage on_demand(AddressSpace& memory, std::uintptr_t address);

    // A short cut past `read` and `write`. Null unless the memory is one plain run.
    [[nodiscard]] std::byte* plain_pointer(std::uint64_t offset) const {
        const std::uintptr_t address = plain_address();
        return address != 0 ? pointer_to(address + offset) : nullptr;
    }
    Status read(std::uint64_t offset, std::uint32_t length, Gather& gather) const;
    // Takes `length` bytes from the payload. The last of them lands last, with release order.
    Status write(std::uint64_t offset, std::uint32_t length, Payload& payload,
                 RecentTargets& recent) const;
    // Returns the value from before.
    [[nodiscard]] Result<std::uint64_t> update(std::uint64_t offset, WordUpdate update) const;

private:
    [[nodiscard]] bool is_null() const { return !pin_ && on_demand_ == nullptr; }
    [[nodiscard]] std::uintptr_t plain_address() const { return pin_ ? pin_->plain_address() : 0; }
    // The bytes that lie side by side at `offset`, at most `length` of them.
    [[nodiscard]] Pin::Run run_at(std::uint64_t offset, std::uint32_t length) const;
    [[nodiscard]] URXE_APART Status read_slowly(std::uintptr_t address, MutableBytes target) const;
    [[nodiscard]] URXE_APART Status write_slowly(std::uintptr_t address, Bytes source) const;
    [[nodiscard]] URXE_COLD Failure out_of_reach(std::uintptr_t address, std::size_t length,
                                                 std::string_view right) const;

    std::unique_ptr<Pin> pin_;
    // Only for memory on demand.
    AddressSpace* on_demand_ = nullptr;
    std::uintptr_t address_ = 0;
};

}  // namespace urxe
