#include "rxe/memory/region_watch.h"

#include <algorithm>
#include <bit>

namespace urxe {

void RegionWatch::add(Entry& entry, std::uintptr_t address, std::uint64_t length) {
    entry.address_ = address;
    entry.length_ = length;
    by_length_.at(std::bit_width(length)).insert(entry);
}

void RegionWatch::apply(MappingChange change, std::uintptr_t address, std::uint64_t length,
                        AddressSpace& memory) {
    const std::uintptr_t end = address + length;
    for (std::size_t width = 0; width < by_length_.size(); ++width) {
        Set& set = by_length_[width];
        const std::uintptr_t reach = std::min(address, std::uintptr_t{1} << width);
        for (auto entry = set.lower_bound(address - reach);
             entry != set.end() && entry->address_ < end; ++entry) {
            const std::uintptr_t from = std::max(address, entry->address_);
            const std::uintptr_t to = std::min(end, entry->address_ + entry->length_);
            if (from < to && change == MappingChange::removal) {
                entry->storage_.lose(from - entry->address_, to - from, memory);
            } else if (from < to) {
                entry->storage_.guard(memory);
            }
        }
    }
}

}  // namespace urxe
