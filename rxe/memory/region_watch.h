// Finds the regions under a range that the program unmaps or protects, so that an access to them
// fails instead of crashing. Other regions keep their plain copies.
#pragma once

#include "rxe/memory/storage.h"

#include <boost/intrusive/set.hpp>

#include <array>
#include <cstdint>

namespace urxe {

enum class MappingChange : std::uint8_t { protection, removal };

class RegionWatch {
public:
    class Entry : public boost::intrusive::set_base_hook<
                      boost::intrusive::link_mode<boost::intrusive::auto_unlink>> {
    public:
        explicit Entry(Storage& storage) : storage_(storage) {}

    private:
        friend class RegionWatch;

        Storage& storage_;
        std::uintptr_t address_ = 0;
        std::uint64_t length_ = 0;
    };

    void add(Entry& entry, std::uintptr_t address, std::uint64_t length);
    void add_pages(Entry& entry);
    void apply(MappingChange change, std::uintptr_t address, std::uint64_t length,
               AddressSpace& memory);

private:
    struct AddressOf {
        using type = std::uintptr_t;
        type operator()(const Entry& entry) const { return entry.address_; }
    };
    using Set = boost::intrusive::multiset<Entry, boost::intrusive::key_of_value<AddressOf>,
                                           boost::intrusive::constant_time_size<false>>;

    // Set n has the regions shorter than 2^n, so a search need look only that far back.
    std::array<Set, 64> by_length_;
};

}  // namespace urxe
