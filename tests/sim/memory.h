// An address space in which all but the first page is mapped, until a test says otherwise.
#pragma once

#include "rxe/host.h"

#include <algorithm>
#include <cstring>
#include <vector>

namespace urxe::sim {

class Memory final : public AddressSpace {
public:
    void unmap(std::uintptr_t address, std::uint64_t length) {
        closed_.push_back({address, address + length, false});
    }
    void make_read_only(std::uintptr_t address, std::uint64_t length) {
        closed_.push_back({address, address + length, true});
    }
    void map_all() { closed_.resize(1); }

    Status check(std::uintptr_t address, std::uint64_t length, bool writable) override {
        const bool is_closed = std::ranges::any_of(closed_, [&](const Range& range) {
            return address < range.end && range.begin < address + length &&
                   (writable || !range.readable);
        });
        return is_closed ? fail(EFAULT, "{} bytes at {:#x} are not mapped", length, address)
                         : Status();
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
    struct Range {
        std::uintptr_t begin;
        std::uintptr_t end;
        bool readable;
    };

    std::vector<Range> closed_{{0, 4096, false}};
};

}  // namespace urxe::sim
