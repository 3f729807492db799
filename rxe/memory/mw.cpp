#include "rxe/memory/mw.h"

#include "rxe/device.h"

namespace urxe {

Result<Mw*> Mw::create(Pd& pd, ibv_mw_type type) {
    if (type != IBV_MW_TYPE_1 && type != IBV_MW_TYPE_2) {
        return fail(EINVAL, "there is no window of type {}", static_cast<int>(type));
    }
    const bool is_type_1 = type == IBV_MW_TYPE_1;
    URXE_TRY(pd.device().profile().require(Cap::max_mw, "a window"));
    URXE_TRY(pd.device().profile().require(
        Cap::device_cap_flags, is_type_1 ? IBV_DEVICE_MEM_WINDOW : IBV_DEVICE_MEM_WINDOW_TYPE_2B,
        is_type_1 ? "MEM_WINDOW" : "MEM_WINDOW_TYPE_2B", "this type of window"));
    pd.device().couple_all_shards();
    return pd.device().make<Mw>(pd.context(), 0, pd, type);
}

Status Mw::bind(const BindRequest& request, Qpn qp) {
    const bool is_zero_based = (request.access & IBV_ACCESS_ZERO_BASED) != 0;
    if (type_ == IBV_MW_TYPE_1 && is_zero_based) {
        return fail(EINVAL, "a window of type 1 cannot be zero-based");
    }
    if (type_ == IBV_MW_TYPE_2 && grant()) {
        return fail(EINVAL, "window {} is of type 2 and bound already: invalidate it first", key());
    }
    if (type_ == IBV_MW_TYPE_2 && request.length == 0) {
        return fail(EINVAL, "window {} is of type 2, so it cannot be bound to 0 bytes", key());
    }
    if (request.length == 0) {
        unbind();
        set_tag(request.window.tag());
        return {};
    }
    auto region = region_for(request);
    URXE_TRY(region);
    const Grant& whole = *(*region)->grant();
    region_ = Ref(*region);
    set_tag(request.window.tag());
    set_grant(Grant{.address = is_zero_based ? 0 : request.address,
                    .length = request.length,
                    .access = request.access & remote_access,
                    .storage = whole.storage,
                    .offset = request.address - whole.address,
                    .qp = type_ == IBV_MW_TYPE_2 ? std::optional(qp) : std::nullopt});
    return {};
}

Result<Mr*> Mw::region_for(const BindRequest& request) const {
    Mr* region = device().find<Mr>(request.region.index());
    if (region == nullptr || region->key() != request.region || !region->grant()) {
        return fail(EINVAL, "key {} names no registered MR to bind the window to", request.region);
    }
    if (&region->pd() != &pd()) {
        return fail(EINVAL, "window {} and MR {} are in different PDs", key(), request.region);
    }
    const Grant& whole = *region->grant();
    if ((whole.access & IBV_ACCESS_MW_BIND) == 0) {
        return fail(EINVAL, "MR {} was registered without IBV_ACCESS_MW_BIND", request.region);
    }
    if ((whole.access & IBV_ACCESS_ZERO_BASED) != 0) {
        return fail(EINVAL, "MR {} is zero-based, so no window can be bound to it", request.region);
    }
    if ((request.access & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC)) != 0 &&
        !is_writable(whole.access)) {
        return fail(EINVAL, "a window with {} needs IBV_ACCESS_LOCAL_WRITE on MR {}",
                    access_names(request.access), request.region);
    }
    if (!whole.covers(request.address, request.length)) {
        return fail(EINVAL, "{} bytes at {:#x} are outside MR {}, which has {} bytes at {:#x}",
                    request.length, request.address, request.region, whole.length, whole.address);
    }
    return region;
}

Status Mw::invalidate(Qpn qp) {
    if (type_ == IBV_MW_TYPE_1) {
        return Region::invalidate(qp);
    }
    if (grant() && grant()->qp != qp) {
        return fail(EINVAL, "window {} is bound to another QP than {}", key(), qp);
    }
    unbind();
    return {};
}

void Mw::unbind() {
    set_grant(std::nullopt);
    region_ = {};
}

}  // namespace urxe
