// What a memory key names: an MR, an FMR or a window.
#pragma once

#include "rxe/domain.h"
#include "rxe/memory/storage.h"

#include <cstdint>
#include <optional>
#include <span>

namespace urxe {

// What a valid key allows.
struct Grant {
    std::uint64_t address = 0;  // by which work requests name the first byte
    std::uint64_t length = 0;
    unsigned access = 0;
    const Storage* storage = nullptr;
    std::uint64_t offset = 0;  // of the first byte in the storage
    std::optional<Qpn> qp;     // the only one that may use a window of type 2

    [[nodiscard]] bool covers(std::uint64_t from, std::uint64_t count) const {
        return from >= address && count <= length && from - address <= length - count;
    }
};

class Region : public Object {
public:
    [[nodiscard]] const Pd& pd() const { return *pd_; }
    // Both the L_Key and the R_Key.
    [[nodiscard]] MemoryKey key() const { return {index(), tag_}; }
    // Empty while the region is unmapped, unbound or invalidated.
    [[nodiscard]] const std::optional<Grant>& grant() const { return grant_; }

    // For a local invalidate on `qp`, or for a send with invalidate that arrived there.
    virtual Status invalidate(Qpn qp);

protected:
    explicit Region(Pd& pd);

    void set_pd(Pd& pd) { pd_ = Ref(pd); }
    void set_tag(std::uint8_t tag) { tag_ = tag; }
    // Makes the current key invalid. The tag goes round from 1 to 254.
    void advance_tag();
    void set_grant(const std::optional<Grant>& grant) { grant_ = grant; }

private:
    Ref<Pd> pd_;
    std::uint8_t tag_;
    std::optional<Grant> grant_;
};

// Refuses flags outside `allowed`, and remote rights to change what is not locally writable.
Status check_access_flags(unsigned access, unsigned allowed);

// Whether the device may store into memory that is registered with these flags.
constexpr bool is_writable(unsigned access) {
    return (access & IBV_ACCESS_LOCAL_WRITE) != 0;
}

// Pages of 2^page_shift bytes, of which a region begins at `address` modulo the page size.
struct PageList {
    std::span<const std::uint64_t> pages;
    unsigned page_shift = 0;
    std::uint64_t address = 0;
    std::uint64_t length = 0;
};

// Checks the pages' number, alignment and rights, and that they hold the length. Then pins them.
Result<Storage> map_pages(AddressSpace& memory, const PageList& list, std::uint32_t max_pages,
                          unsigned access);

}  // namespace urxe
