// Address handles, and the address vectors that they and connected QPs are made from.
#pragma once

#include "rxe/domain.h"
#include "rxe/wire/route.h"

namespace urxe {

// Checks the vector against the port and the links.
Result<Route> resolve_address(Device& device, const ibv_ah_attr& vector);

class Ah final : public Object {
public:
    static constexpr Kind pool_kind = Kind::ah;

    static Result<Ah*> create(Pd& pd, const ibv_ah_attr& vector);
    Ah(Pd& pd, const Route& route) : Object(pd.context()), pd_(pd), route_(route) {}

    [[nodiscard]] const Pd& pd() const { return *pd_; }
    [[nodiscard]] const Route& route() const { return route_; }

private:
    Ref<Pd> pd_;
    Route route_;
};

}  // namespace urxe
