#include "verbs_provider/verbs/xrc.h"

#include "verbs_provider/verbs/ops.h"
#include "verbs_provider/verbs/shared_target.h"

#include <list>

namespace urxe::provider {
namespace {

// One opening of a target QP in a domain without a file. The QP lives until the last is destroyed,
// and all get its events.
class TargetHandle final : public QpHandle {
public:
    TargetHandle(XrcdHandle& xrcd, void* user_context)
        : QpHandle(xrcd.binding(), user_context), openings_(std::make_shared<Openings>(1, this)) {}

    void share(const TargetHandle& other) {
        other.openings_->splice(other.openings_->end(), *openings_);
        openings_ = other.openings_;
        object = other.object;
    }

    void raise(ibv_event_type type) override {
        for (TargetHandle* opening : *openings_) {
            opening->QpHandle::raise(type);
        }
    }

private:
    using Openings = std::list<TargetHandle*>;

    Status release(Engine::Guard& guard) override {
        if (openings_->size() == 1) {
            return QpHandle::release(guard);
        }
        openings_->remove(this);
        object->set_handle(static_cast<Handle*>(openings_->front()));
        return {};
    }

    std::shared_ptr<Openings> openings_;
};

Result<XrcdHandle*> open_xrcd(Binding& binding, const ibv_xrcd_init_attr& wanted) {
    constexpr unsigned required = IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS;
    URXE_TRY(check_mask("comp_mask", wanted.comp_mask, required));
    if (wanted.comp_mask != required) {
        return fail(EINVAL, "comp_mask lacks IBV_XRCD_INIT_ATTR_FD or IBV_XRCD_INIT_ATTR_OFLAGS");
    }
    URXE_TRY(
        binding.profile().require(Cap::device_cap_flags, IBV_DEVICE_XRC, "XRC", "an XRC domain"));
    const Engine::Guard guard(binding.engine());
    URXE_TRY(guard.device().check_present());
    if (wanted.fd == -1) {
        static std::atomic<std::uint64_t> made;
        return publish(std::make_unique<XrcdHandle>(binding, ++made));
    }
    const Result<broker::DomainId> domain = guard.session().open_domain(wanted.fd, wanted.oflags);
    URXE_TRY(domain);
    return publish(std::make_unique<XrcdHandle>(binding, static_cast<std::uint64_t>(*domain)));
}

Result<QpHandle*> open_qp(Binding& binding, const ibv_qp_open_attr& wanted) {
    constexpr unsigned required =
        IBV_QP_OPEN_ATTR_NUM | IBV_QP_OPEN_ATTR_XRCD | IBV_QP_OPEN_ATTR_TYPE;
    URXE_TRY(check_mask("comp_mask", wanted.comp_mask, required | IBV_QP_OPEN_ATTR_CONTEXT));
    if ((wanted.comp_mask & required) != required || wanted.qp_type != IBV_QPT_XRC_RECV) {
        return fail(EINVAL, "it takes a number, an XRC domain and the type IBV_QPT_XRC_RECV");
    }
    const auto xrcd = XrcdHandle::find(binding, wanted.xrcd, "xrcd");
    URXE_TRY(xrcd);
    void* user_context =
        (wanted.comp_mask & IBV_QP_OPEN_ATTR_CONTEXT) != 0 ? wanted.qp_context : nullptr;
    if ((*xrcd)->shared_as() && wanted.qp_num <= mask24) {
        return SharedTargetHandle::open(**xrcd, Qpn(wanted.qp_num), user_context);
    }

    auto qp = std::make_unique<TargetHandle>(**xrcd, user_context);
    const Engine::Guard guard(binding.engine());
    URXE_TRY(guard.device().check_present());
    const Qp* target = guard.device().find<Qp>(wanted.qp_num);
    if (target == nullptr || target->xrcd() != &(*xrcd)->domain()) {
        return fail(EINVAL, "the XRC domain has no QP {:#x}", wanted.qp_num);
    }
    qp->share(*static_cast<TargetHandle*>(Handle::of(*target)));
    qp->describe();
    qp->hold(**xrcd);
    return publish(std::move(qp));
}

}  // namespace

std::optional<broker::DomainId> XrcdHandle::shared_as() const {
    return domain_.identity() >= broker::first_shared_domain
               ? std::optional(broker::DomainId{domain_.identity()})
               : std::nullopt;
}

Status XrcdHandle::release(Engine::Guard& guard) {
    if (const std::optional<broker::DomainId> domain = shared_as()) {
        guard.session().close_domain(*domain);
    }
    return {};
}

Result<QpHandle*> create_xrc_target(Binding& binding, ibv_qp_init_attr_ex& wanted) {
    const auto xrcd = XrcdHandle::find(
        binding, (wanted.comp_mask & IBV_QP_INIT_ATTR_XRCD) != 0 ? wanted.xrcd : nullptr, "xrcd");
    URXE_TRY(xrcd);
    wanted.cap = {};
    if ((*xrcd)->shared_as()) {
        return SharedTargetHandle::open(**xrcd, std::nullopt, wanted.qp_context);
    }
    auto qp = std::make_unique<TargetHandle>(**xrcd, wanted.qp_context);
    // It has no use for a PD, but librdmacm reads its ID's PD back from here.
    qp->qp_base.pd = (wanted.comp_mask & IBV_QP_INIT_ATTR_PD) != 0 ? wanted.pd : nullptr;
    const Engine::Guard guard(binding.engine());
    URXE_TRY(qp->attach(
        Qp::create(binding.context(), {.type = IBV_QPT_XRC_RECV, .xrcd = &(*xrcd)->domain()})));
    qp->describe();
    qp->hold(**xrcd);
    return publish(std::move(qp));
}

void add_xrc_verbs(abi::OpTable& ops) {
    add_verb<"ibv_open_xrcd", open_xrcd>(ops);
    add_verb<"ibv_close_xrcd", XrcdHandle::destroy_verb>(ops);
    add_verb<"ibv_open_qp", open_qp>(ops);
}

}  // namespace urxe::provider
