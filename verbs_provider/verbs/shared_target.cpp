#include "verbs_provider/verbs/shared_target.h"

namespace urxe::provider {

Result<QpHandle*> SharedTargetHandle::open(XrcdHandle& xrcd, std::optional<Qpn> number,
                                           void* user_context) {
    auto qp = std::make_unique<SharedTargetHandle>(xrcd.binding(), user_context);
    const Engine::Guard guard(xrcd.engine());
    URXE_TRY(qp->attach(urxe::Qp::create(xrcd.binding().context(),
                                         {.type = IBV_QPT_XRC_RECV, .xrcd = &xrcd.domain()})));
    const auto destroy = [&](urxe::Qp* made) { static_cast<void>(guard.device().destroy(*made)); };
    std::unique_ptr<urxe::Qp, decltype(destroy)> placeholder(qp->object, destroy);
    const Result<Qpn> target =
        guard.session().hold_target(*xrcd.shared_as(), number, Qpn(placeholder->index()));
    URXE_TRY(target);
    placeholder.release()->stand_for(*target);
    qp->describe();
    qp->hold(xrcd);
    return publish(std::move(qp));
}

// On a removed device only the placeholder is left, in the error state.
Status SharedTargetHandle::modify(Engine::Guard& guard, const ibv_qp_attr& attributes, int mask) {
    if (!guard.device().is_present()) {
        return QpHandle::modify(guard, attributes, mask);
    }
    const Result<Route> route =
        (mask & IBV_QP_AV) != 0 ? resolve_peer(guard.device(), attributes.ah_attr) : Route();
    URXE_TRY(route);
    URXE_TRY(guard.session().modify_target(object->number(), attributes, mask, *route));
    guard.settle();  // so that this process's stand-in has followed
    return {};
}

Result<ibv_qp_attr> SharedTargetHandle::query(const Engine::Guard& guard) const {
    return guard.device().is_present() ? guard.session().query_target(object->number())
                                       : QpHandle::query(guard);
}

void SharedTargetHandle::abandon(Engine::Guard& guard) {
    QpHandle::abandon(guard);
    release_target(guard);
}

Status SharedTargetHandle::release(Engine::Guard& guard) {
    release_target(guard);
    return QpHandle::release(guard);
}

void SharedTargetHandle::release_target(Engine::Guard& guard) {
    guard.session().release_target(object->number(), Qpn(object->index()));
}

}  // namespace urxe::provider
