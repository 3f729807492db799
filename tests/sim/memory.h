// An address space in which all but the first page is mapped, until a test says otherwise.
#pragma once

#include "rxe/host.h"

#include <algorithm>
#include <cstring>
#include <unordered_set>
#include <vector>

namespace urxe::sim {

class Memory final : public AddressSpace {
public:
    void unmap(std::uintptr_t address, std::uint64_t length) {
        close({address, address + length, false});
    }
    void make_read_only(std::uintptr_t address, std::uint64_t length) {
        close({address, address + length, true});
    }
    void map_all() { closed_.resize(1); }
    [[nodiscard]] std::size_t pins() const { return pins_.size(); }

    Status check(std::uintptr_t address, std::uint64_t length, bool writable) override {
        const bool is_closed = std::ranges::any_of(closed_, [&](const Range& range) {
            return address < range.end && range.begin < address + length &&
                   (writable || !range.readable);
        });
        return is_closed ? fail(EFAULT, "{} bytes at {:#x} are not mapped", length, address)
                         : Status();
    }
    Result<std::unique_ptr<Pin>> pin(std::span<const AddressRange> ranges, bool writable) override {
        for (const AddressRange& range : ranges) {
            URXE_TRY(check(range.begin, range.size(), writable));
        }
        return std::make_unique<Pages>(*this, ranges);
    }
    bool read(std::uintptr_t address, MutableBytes target) override {
        return check(address, target.size(), false) &&
               std::memmove(target.data(), reinterpret_cast<void*>(address), target.size());
    }
    bool write(std::uintptr_t address, Bytes source) override {
        return check(address, source.size(), true) &&
               std::memmove(reinterpret_cast<void*>(address), source.data(), source.size());
    }

private:
    // Pages that a test closes stand for those that could not be kept.
    class Pages final : public Pin {
    public:
        Pages(Memory& memory, std::span<const AddressRange> ranges)
            : memory_(memory), ranges_(ranges.begin(), ranges.end()) {
            set_plain_address(ranges.size() == 1 ? ranges.front().begin : 0);
            memory_.pins_.insert(this);
        }
        ~Pages() override { memory_.pins_.erase(this); }

        void leave_the_plain_path() { set_plain_address(0); }
        [[nodiscard]] Run run_at(std::uint64_t offset) const override {
            auto range = ranges_.begin();
            for (; offset >= range->size(); ++range) {
                offset -= range->size();
            }
            return {range->begin + offset, range->size() - offset,
                    memory_.check(range->begin, range->size(), true).has_value()};
        }
        bool read(std::uintptr_t address, MutableBytes target) const override {
            return memory_.read(address, target);
        }
        bool write(std::uintptr_t address, Bytes source) const override {
            return memory_.write(address, source);
        }
        bool update(std::uintptr_t address, WordUpdate update,
                    std::uint64_t& before) const override {
            if (!memory_.check(address, sizeof before, true)) {
                return false;
            }
            before = update.apply(*reinterpret_cast<std::uint64_t*>(address));
            return true;
        }

    private:
        Memory& memory_;
        std::vector<AddressRange> ranges_;
    };

    struct Range {
        std::uintptr_t begin;
        std::uintptr_t end;
        bool readable;
    };

    void close(Range range) {
        closed_.push_back(range);
        std::ranges::for_each(pins_, &Pages::leave_the_plain_path);
    }

    std::unordered_set<Pages*> pins_;
    std::vector<Range> closed_{{0, 4096, false}};
};

}  // namespace urxe::sim
