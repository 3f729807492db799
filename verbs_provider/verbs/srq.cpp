#include "verbs_provider/verbs/srq.h"

#include "verbs_provider/check/checker.h"
#include "verbs_provider/verbs/cq.h"
#include "verbs_provider/verbs/domain.h"
#include "verbs_provider/verbs/ops.h"
#include "verbs_provider/verbs/xrc.h"

namespace urxe::provider {
namespace {

// Writes the sizes that the queue got to `sizes`. `xrcd` and `cq` are for an XRC SRQ.
Result<SrqHandle*> make_srq(PdHandle& pd, void* user_context, ibv_srq_attr& sizes, XrcdHandle* xrcd,
                            CqHandle* cq) {
    auto srq = std::make_unique<SrqHandle>(pd.binding());
    const Engine::Guard guard(pd.engine());
    SrqSpec spec = {.max_wr = sizes.max_wr, .max_sge = sizes.max_sge};
    if (xrcd != nullptr) {
        spec.xrcd = &xrcd->domain();
        spec.cq = cq->object;
    }
    URXE_TRY(srq->attach(Srq::create(*pd.object, spec)));
    srq->srq_context = user_context;
    srq->pd = &pd;
    const ibv_srq_attr actual = srq->object->query();
    sizes.max_wr = actual.max_wr;
    sizes.max_sge = actual.max_sge;
    pd.add_member(*srq);
    if (xrcd != nullptr) {
        srq->hold(*xrcd);
    }
    if (check::Checker* checker = pd.binding().checker()) {
        check::Checker::if_memory_allows([&] { checker->work.add(*srq->object); });
    }
    return publish(std::move(srq));
}

Result<SrqHandle*> create_srq(PdHandle& pd, ibv_srq_init_attr& wanted) {
    return make_srq(pd, wanted.srq_context, wanted.attr, nullptr, nullptr);
}

Result<SrqHandle*> create_srq_ex(Binding& binding, ibv_srq_init_attr_ex& wanted) {
    const auto has = [&](unsigned field) { return (wanted.comp_mask & field) != 0; };
    URXE_TRY(check_mask("comp_mask", wanted.comp_mask,
                        IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD | IBV_SRQ_INIT_ATTR_XRCD |
                            IBV_SRQ_INIT_ATTR_CQ));
    const auto pd = PdHandle::find(binding, has(IBV_SRQ_INIT_ATTR_PD) ? wanted.pd : nullptr, "pd");
    URXE_TRY(pd);
    if (!has(IBV_SRQ_INIT_ATTR_TYPE) || wanted.srq_type == IBV_SRQT_BASIC) {
        return make_srq(**pd, wanted.srq_context, wanted.attr, nullptr, nullptr);
    }
    if (wanted.srq_type != IBV_SRQT_XRC) {
        return fail(EOPNOTSUPP, "srq_type {} is neither IBV_SRQT_BASIC nor IBV_SRQT_XRC",
                    static_cast<unsigned>(wanted.srq_type));
    }
    const auto xrcd =
        XrcdHandle::find(binding, has(IBV_SRQ_INIT_ATTR_XRCD) ? wanted.xrcd : nullptr, "xrcd");
    URXE_TRY(xrcd);
    const auto cq = CqHandle::find(binding, has(IBV_SRQ_INIT_ATTR_CQ) ? wanted.cq : nullptr, "cq");
    URXE_TRY(cq);
    return make_srq(**pd, wanted.srq_context, wanted.attr, *xrcd, *cq);
}

Status modify_srq(SrqHandle& srq, ibv_srq_attr& attributes, int mask) {
    const Engine::Guard guard(srq.engine());
    URXE_TRY(guard.device().check_present());
    URXE_TRY(srq.object->modify(attributes, mask));
    if ((mask & IBV_SRQ_MAX_WR) != 0) {
        attributes.max_wr = srq.object->query().max_wr;
    }
    return {};
}

Status query_srq(SrqHandle& srq, ibv_srq_attr& attributes) {
    const Engine::Guard guard(srq.engine());
    attributes = srq.object->query();
    return {};
}

Status get_srq_num(SrqHandle& srq, std::uint32_t& number) {
    if (srq.object->xrcd() == nullptr) {
        return fail(EOPNOTSUPP, "only an XRC SRQ has a number");
    }
    number = srq.object->number();
    return {};
}

}  // namespace

SrqHandle::SrqHandle(Binding& binding)
    : ObjectHandle(binding), events_(&binding.async_events(), static_cast<C*>(this)) {
    ::pthread_mutex_init(&mutex, nullptr);
    ::pthread_cond_init(&cond, nullptr);
}

void add_srq_verbs(abi::OpTable& ops) {
    add_verb<"ibv_create_srq", create_srq>(ops);
    add_verb<"ibv_create_srq_ex", create_srq_ex>(ops);
    add_verb<"ibv_modify_srq", modify_srq>(ops);
    add_verb<"ibv_query_srq", query_srq>(ops);
    add_verb<"ibv_get_srq_num", get_srq_num, VerbKind::data>(ops);
    add_verb<"ibv_destroy_srq", SrqHandle::destroy_verb>(ops);
}

}  // namespace urxe::provider
