// The memory behind a region. Nothing else in the device touches the program's memory.
#pragma once

#include "base/error.h"
#include "rxe/host.h"
#include "rxe/limits.h"
#include "rxe/memory/recent_targets.h"
#include "rxe/wire/burst.h"

#include <boost/container/static_vector.hpp>

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace urxe {

// Collects the payload of one burst. It is valid until the device's lock is released.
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
    // Memory that was found to be mapped.
    static Storage contiguous(std::uintptr_t address);
    // Memory that may be mapped or not at any moment.
    static Storage on_demand(std::uintptr_t address, AddressSpace& memory);
    // Scattered pages that were found to be mapped. The region begins `skip` bytes into the first.
    static Storage paged(std::vector<std::uint64_t> pages, unsigned page_shift, std::uint64_t skip);

    // A short cut past `read`, which only ordinary memory has.
    [[nodiscard]] std::optional<Bytes> view(std::uint64_t offset, std::uint32_t length) const {
        return is_ordinary() ? std::optional(run_at(offset, length)) : std::nullopt;
    }
    Status read(std::uint64_t offset, std::uint32_t length, Gather& gather) const;
    // Takes `length` bytes from the payload. The last of them lands last, with release order.
    Status write(std::uint64_t offset, std::uint32_t length, Payload& payload,
                 RecentTargets& recent) const;
    // The aligned word that an atomic operation works on.
    [[nodiscard]] Result<std::uint64_t*> word(std::uint64_t offset) const;

    // Addresses in this process.
    struct Range {
        std::uintptr_t begin = 0;
        std::uintptr_t end = 0;

        [[nodiscard]] bool overlaps(Range other) const {
            return begin < other.end && other.begin < end;
        }
    };
    // From the lowest page to the highest.
    [[nodiscard]] Range span_of_pages() const;
    // False for a range that falls between its pages.
    [[nodiscard]] bool has_part_in(Range range) const;

    // The program changes the rights of a part of it: from now on, a copy may fail.
    void guard(AddressSpace& memory) { memory_ = &memory; }
    // The program unmaps a part of it. Whatever is mapped there later is not this region's.
    void lose(Range hole, AddressSpace& memory);

private:
    enum class Type : std::uint8_t { null, contiguous, paged };

    [[nodiscard]] bool is_guarded() const { return memory_ != nullptr; }
    [[nodiscard]] bool is_ordinary() const { return type_ == Type::contiguous && !is_guarded(); }
    [[nodiscard]] std::uint64_t page_size() const { return std::uint64_t{1} << page_shift_; }
    // The contiguous bytes at `offset`, at most `length` of them.
    [[nodiscard]] MutableBytes run_at(std::uint64_t offset, std::uint32_t length) const;
    [[nodiscard]] Status check_holes(Bytes run) const;
    [[nodiscard]] URXE_APART Status read_guarded(Bytes run, MutableBytes target) const;
    [[nodiscard]] URXE_APART Status write_guarded(Bytes run, Bytes source) const;

    Type type_ = Type::null;
    std::uint8_t page_shift_ = 0;
    std::uintptr_t base_ = 0;  // for pages, the offset into the first
    AddressSpace* memory_ = nullptr;
    std::vector<std::uint64_t> pages_;
    std::vector<Range> holes_;
};

}  // namespace urxe
