// The program's memory, as the device asks its host for it.
#pragma once

#include "base/error.h"
#include "rxe/types.h"

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <memory>
#include <span>

namespace urxe {

struct AddressRange {
    std::uintptr_t begin = 0;
    std::uintptr_t end = 0;

    [[nodiscard]] std::uint64_t size() const { return end - begin; }
    [[nodiscard]] bool empty() const { return begin >= end; }
    // The part that lies in `other` too. It may be empty.
    [[nodiscard]] AddressRange within(AddressRange other) const {
        return {std::max(begin, other.begin), std::min(end, other.end)};
    }
    [[nodiscard]] bool overlaps(AddressRange other) const { return !within(other).empty(); }
};

inline constexpr AddressRange all_addresses{0, UINTPTR_MAX};

inline std::byte* pointer_to(std::uintptr_t address) {
    return reinterpret_cast<std::byte*>(address);
}

inline std::uintptr_t address_of(const void* pointer) {
    return reinterpret_cast<std::uintptr_t>(pointer);
}

// An atomic operation on an aligned word.
struct WordUpdate {
    enum class Type : std::uint8_t { add, compare_and_swap, swap };

    Type type;
    std::uint64_t operand;
    std::uint64_t compare = 0;

    // By the processor's own atomics, so it is atomic against the program's and other processes'
    // too. Returns the value from before.
    std::uint64_t apply(std::uint64_t& word) const {
        const std::atomic_ref target(word);
        if (type == Type::compare_and_swap) {
            std::uint64_t original = compare;
            target.compare_exchange_strong(original, operand);
            return original;
        }
        return type == Type::add ? target.fetch_add(operand) : target.exchange(operand);
    }
};

// Keeps a region's pages, whatever the program does to their addresses. Where they are changes
// only while no data path runs.
class Pin {
public:
    // Bytes that lie side by side.
    struct Run {
        std::uintptr_t address = 0;
        std::uint64_t length = 0;
        bool is_plain = true;  // whether loads and stores reach them
    };

    Pin() = default;
    Pin(const Pin&) = delete;
    Pin& operator=(const Pin&) = delete;
    virtual ~Pin() = default;

    // Where the first byte is, if the whole region is one plain run. Otherwise 0.
    [[nodiscard]] std::uintptr_t plain_address() const { return plain_address_; }
    // The run from this byte of the region on.
    [[nodiscard]] virtual Run run_at(std::uint64_t offset) const = 0;

    // For a run that is not plain. These fail only where the pages could not be kept.
    virtual bool read(std::uintptr_t address, MutableBytes target) const = 0;
    virtual bool write(std::uintptr_t address, Bytes source) const = 0;
    virtual bool update(std::uintptr_t address, WordUpdate update, std::uint64_t& before) const = 0;

protected:
    void set_plain_address(std::uintptr_t address) { plain_address_ = address; }

private:
    std::uintptr_t plain_address_ = 0;
};

// Any number of threads may use it at once.
class AddressSpace {
public:
    AddressSpace() = default;
    AddressSpace(const AddressSpace&) = delete;
    AddressSpace& operator=(const AddressSpace&) = delete;
    virtual ~AddressSpace() = default;

    // EFAULT unless the whole range is mapped with these rights. Touches no page, but for the last
    // in a file.
    virtual Status check(std::uintptr_t address, std::uint64_t length, bool writable) = 0;
    // Checks the ranges, none of which is empty, and pins them as one region in their order.
    virtual Result<std::unique_ptr<Pin>> pin(std::span<const AddressRange> ranges,
                                             bool writable) = 0;

    // Copies that return false where a plain one would crash. The last byte lands last.
    virtual bool read(std::uintptr_t address, MutableBytes target) = 0;
    virtual bool write(std::uintptr_t address, Bytes source) = 0;
};

}  // namespace urxe
