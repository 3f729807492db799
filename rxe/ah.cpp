#include "rxe/ah.h"

#include "rxe/device.h"

namespace urxe {

Result<Route> resolve_address(Device& device, const ibv_ah_attr& vector) {
    if (vector.port_num != port_number) {
        return fail(EINVAL, "ah_attr.port_num is {}, and the device has only port {}",
                    vector.port_num, port_number);
    }
    if (vector.is_global == 0) {
        return fail(EINVAL,
                    "ah_attr.is_global is 0, but RoCE has no LIDs: set it, and give grh.dgid and "
                    "grh.sgid_index");
    }
    const ibv_global_route& grh = vector.grh;
    const auto& gids = device.port().gids;
    if (grh.sgid_index >= gids.size() || gids[grh.sgid_index].gid.is_zero()) {
        return fail(EINVAL, "grh.sgid_index {} names no GID (`urxe status` lists them)",
                    grh.sgid_index);
    }
    Route route{.source = gids[grh.sgid_index].gid,
                .destination = Gid::from_ipv6(grh.dgid.raw),
                .flow_label = grh.flow_label & 0xfffff,
                .traffic_class = grh.traffic_class};
    // As on Linux, the program's hop limit counts only for multicast. IP has no TTL of 0, so that
    // can only mean "not set".
    if (route.destination.is_multicast() && grh.hop_limit != 0) {
        route.hop_limit = grh.hop_limit;
    }
    if (route.destination.is_zero()) {
        return fail(EINVAL, "grh.dgid is zero: RoCE needs the peer's GID");
    }
    if (route.source.is_ipv4() != route.destination.is_ipv4()) {
        return fail(EINVAL, "the source GID {} (index {}) and grh.dgid {} differ in IP version",
                    route.source, grh.sgid_index, route.destination);
    }
    URXE_TRY(device.host().check_route(route));
    return route;
}

Result<Ah*> Ah::create(Pd& pd, const ibv_ah_attr& vector) {
    auto route = resolve_address(pd.device(), vector);
    URXE_TRY(route);
    return pd.device().make<Ah>(pd.context(), 0, pd, *route);
}

}  // namespace urxe
