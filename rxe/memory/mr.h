// Memory regions: registered by a verb, or by a work request.
#pragma once

#include "rxe/memory/region.h"

#include <memory>

namespace urxe {

struct MrSpec {
    std::uintptr_t address = 0;  // in this process
    std::uint64_t length = 0;    // with address 0, SIZE_MAX is an implicit on-demand region
    std::uint64_t iova = 0;      // ignored with IBV_ACCESS_ZERO_BASED
    unsigned access = 0;
    // Keeps device memory, the mapping of a dma-buf, or a charge for locked memory alive.
    std::shared_ptr<void> owner;
};

class Mr final : public Region {
public:
    static constexpr Kind pool_kind = Kind::mr;
    enum class Type : std::uint8_t { ordinary, null, fast };
    // A region that keeps it has the same pages as before, if they were pinned with enough rights.
    enum class Translation : bool { kept, changed };

    static Result<Mr*> create(Pd& pd, const MrSpec& spec);
    // Covers every address, reads as zeros and discards writes. It has no remote rights.
    static Result<Mr*> create_null(Pd& pd);
    // Grants nothing until a work request registers pages in it.
    static Result<Mr*> create_fast(Pd& pd, std::uint32_t max_pages);
    Mr(Pd& pd, Type type) : Region(pd), type_(type) {}

    [[nodiscard]] Type type() const { return type_; }
    [[nodiscard]] const MrSpec& spec() const { return spec_; }
    [[nodiscard]] std::uint32_t max_pages() const { return max_pages_; }

    // Makes an ordinary region anew, under the same key. A failure leaves it as it was.
    Status reregister(Pd& pd, const MrSpec& spec, Translation translation = Translation::changed);

    Status register_pages(std::uint8_t tag, const PageList& list, unsigned access);
    Status invalidate(Qpn qp) override;

private:
    void adopt(const MrSpec& spec);

    Type type_;
    std::uint32_t max_pages_ = 0;
    MrSpec spec_;
    Storage storage_;  // goes before the owner of its memory
};

}  // namespace urxe
