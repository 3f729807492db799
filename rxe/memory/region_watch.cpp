#include "rxe/memory/region_watch.h"

#include <algorithm>
#include <bit>

namespace urxe {

void RegionWatch::add(Entry& entry, std::uintptr_t address, std::uint64_t length) {
    entry.unlink();
    entry.address_ = address;
    entry.length_ = length;
    by_length_.at(std::bit_width(length)).insert(entry);
}

void RegionWatch::add_pages(Entry& entry) {
    const auto [begin, end] = entry.storage_.span_of_pages();
    add(entry, begin, end - begin);
}

void RegionWatch::apply(MappingChange change, std::uintptr_t address, std::uint64_t length,
                        AddressSpace& memory) {
    const std::uintptr_t end = address + length;
    for (std::size_t width = 0; width < by_length_.size(); ++width) {
        Set& set = by_length_[width];
        const std::uintptr_t reach = std::min(address, std::uintptr_t{1} << width);
        for (auto entry = set.lower_bound(address - reach);
             entry != set.end() && entry->address_ < end; ++entry) {
            const Storage::Range part{std::max(address, entry->address_),
                                      std::min(end, entry->address_ + entry->length_)};
            if (part.begin >= part.end || !entry->storage_.has_part_in(part)) {
                continue;
            }
            if (change == MappingChange::removal) {
                entry->storage_.lose(part, memory);
            } else {
                entry->storage_.guard(memory);
            }
        }
    }
}

}  // namespace urxe
