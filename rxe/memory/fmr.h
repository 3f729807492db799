// Fast memory regions: a verb maps a list of pages into one, without a work request.
#pragma once

#include "rxe/memory/region.h"

namespace urxe {

struct FmrSpec {
    unsigned access = 0;
    std::uint32_t max_pages = 0;
    std::uint32_t max_maps = 0;  // between two unmaps
    unsigned page_shift = 0;
};

class Fmr final : public Region {
public:
    static constexpr Kind pool_kind = Kind::fmr;

    static Result<Fmr*> create(Pd& pd, const FmrSpec& spec);
    Fmr(Pd& pd, const FmrSpec& spec) : Region(pd), spec_(spec) {}

    // Replaces the mapping and its key. The region runs from `iova`, which has its offset into the
    // first page, to the end of the last. A failure changes nothing.
    Status map(std::span<const std::uint64_t> pages, std::uint64_t iova);
    void unmap();

private:
    FmrSpec spec_;
    std::uint32_t maps_ = 0;
    Storage storage_;
};

}  // namespace urxe
