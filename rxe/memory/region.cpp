#include "rxe/memory/region.h"

#include "rxe/device.h"

#include <vector>

namespace urxe {

Region::Region(Pd& pd) : Object(pd.context()), pd_(pd), tag_(pd.device().random_tag()) {}

void Region::advance_tag() {
    tag_ = static_cast<std::uint8_t>(tag_ % 254 + 1);
}

Status Region::invalidate(Qpn /*qp*/) {
    return fail(EINVAL,
                "key {} cannot be invalidated: only that of a type 2 window or of a "
                "fast-registration MR can",
                key());
}

Status check_access_flags(unsigned access, unsigned allowed) {
    if ((access & ~allowed) != 0) {
        return fail(EINVAL, "{} cannot be given here", access_names(access & ~allowed));
    }
    if (const unsigned changing = access & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC);
        changing != 0 && !is_writable(access)) {
        return fail(EINVAL, "{} needs IBV_ACCESS_LOCAL_WRITE too", access_names(changing));
    }
    return {};
}

Result<Storage> map_pages(AddressSpace& memory, const PageList& list, std::uint32_t max_pages,
                          unsigned access) {
    URXE_TRY(limits::check_range("page_shift", list.page_shift, limits::min_page_shift,
                                 limits::max_page_shift));
    if (list.pages.empty() || list.pages.size() > max_pages) {
        return fail(EINVAL, "the list has {} pages, and the region takes 1 to {}",
                    list.pages.size(), max_pages);
    }
    const std::uint64_t page_size = std::uint64_t{1} << list.page_shift;
    const std::uint64_t skip = list.address % page_size;
    if (list.length > list.pages.size() * page_size - skip ||
        list.address + list.length < list.address) {
        return fail(EINVAL, "{} bytes at {:#x} do not fit in {} pages of {} bytes", list.length,
                    list.address, list.pages.size(), page_size);
    }
    for (const std::uint64_t page : list.pages) {
        if (page % page_size != 0) {
            return fail(EINVAL, "the page {:#x} is not aligned to {} bytes", page, page_size);
        }
    }
    // Adjacent pages are pinned as one run, and only as far as the region uses them.
    std::vector<AddressRange> runs;
    const std::uint64_t end = skip + list.length;
    for (std::uint64_t from = skip, next = 1; from < end; ++next) {
        const std::uint64_t to = std::min(end, next * page_size);
        if (to == end || list.pages[next] != list.pages[next - 1] + page_size) {
            const std::uintptr_t address = list.pages[from / page_size] + from % page_size;
            runs.push_back({address, address + (to - from)});
            from = to;
        }
    }
    return Storage::pinned(memory, runs, is_writable(access));
}

}  // namespace urxe
