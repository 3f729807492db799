#include "rxe/memory/fmr.h"

#include "rxe/device.h"

namespace urxe {

Result<Fmr*> Fmr::create(Pd& pd, const FmrSpec& spec) {
    URXE_TRY(check_access_flags(spec.access, IBV_ACCESS_LOCAL_WRITE | remote_access));
    URXE_TRY(limits::check_range("max_pages", spec.max_pages, 1, limits::max_pages));
    URXE_TRY(limits::check_range("max_maps", spec.max_maps, 1, limits::max_maps_per_fmr));
    URXE_TRY(limits::check_range("page_shift", spec.page_shift, limits::min_page_shift,
                                 limits::max_page_shift));
    return pd.device().make<Fmr>(pd.context(), 0, pd, spec);
}

Status Fmr::map(std::span<const std::uint64_t> pages, std::uint64_t iova) {
    if (maps_ == spec_.max_maps) {
        return fail(EINVAL, "the FMR has used all of its {} maps: unmap it first", maps_);
    }
    const std::uint64_t page_size = std::uint64_t{1} << spec_.page_shift;
    const PageList list{pages, spec_.page_shift, iova, pages.size() * page_size - iova % page_size};
    auto storage = map_pages(device().host().memory(), list, spec_.max_pages, spec_.access);
    URXE_TRY(storage);
    storage_ = std::move(*storage);
    ++maps_;
    advance_tag();
    set_grant(Grant{iova, list.length, spec_.access, &storage_});
    return {};
}

void Fmr::unmap() {
    maps_ = 0;
    storage_ = {};
    set_grant(std::nullopt);
}

}  // namespace urxe
