// Memory windows, of type 1 and type 2B (IBA 10.6.7).
#pragma once

#include "rxe/memory/mr.h"

namespace urxe {

// The keys are looked up when the request's turn comes, as either object may be gone by then.
struct BindRequest {
    MemoryKey window;  // the key that it shall have
    MemoryKey region;
    std::uint64_t address = 0;
    std::uint64_t length = 0;
    unsigned access = 0;
};

class Mw final : public Region {
public:
    static constexpr Kind pool_kind = Kind::mw;

    static Result<Mw*> create(Pd& pd, ibv_mw_type type);
    Mw(Pd& pd, ibv_mw_type type) : Region(pd), type_(type) {}

    [[nodiscard]] ibv_mw_type type() const { return type_; }

    // For a request on QP `qp`. A length of 0 unbinds a window of type 1.
    Status bind(const BindRequest& request, Qpn qp);
    Status invalidate(Qpn qp) override;

private:
    [[nodiscard]] Result<Mr*> region_for(const BindRequest& request) const;
    void unbind();

    ibv_mw_type type_;
    Ref<Mr> region_;
};

}  // namespace urxe
