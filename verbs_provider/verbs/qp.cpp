#include "verbs_provider/verbs/qp.h"

#include "verbs_provider/check/checker.h"
#include "verbs_provider/verbs/cq.h"
#include "verbs_provider/verbs/domain.h"
#include "verbs_provider/verbs/ops.h"
#include "verbs_provider/verbs/srq.h"
#include "verbs_provider/verbs/xrc.h"

namespace urxe::provider {
namespace {

bool has(const ibv_qp_init_attr_ex& wanted, ibv_qp_init_attr_mask field) {
    return (wanted.comp_mask & field) != 0;
}

Status check_features(const Profile& profile, const ibv_qp_init_attr_ex& wanted) {
    URXE_TRY(check_mask("comp_mask", wanted.comp_mask,
                        IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_XRCD |
                            IBV_QP_INIT_ATTR_CREATE_FLAGS | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS));
    if (has(wanted, IBV_QP_INIT_ATTR_CREATE_FLAGS)) {
        URXE_TRY(check_mask("create_flags", wanted.create_flags, 0));
    }
    if (has(wanted, IBV_QP_INIT_ATTR_SEND_OPS_FLAGS)) {
        URXE_TRY(check_mask("send_ops_flags, for this type of QP,", wanted.send_ops_flags,
                            send_ops_of(wanted.qp_type)));
        URXE_TRY(check_send_ops(profile, wanted.send_ops_flags));
    }
    return {};
}

// Finds the queues that `wanted` names.
Result<QpSpec> to_spec(PdHandle& pd, const ibv_qp_init_attr_ex& wanted) {
    QpSpec spec = {.type = wanted.qp_type,
                   .pd = pd.object,
                   .capabilities = wanted.cap,
                   .signal_all = wanted.sq_sig_all != 0};
    const auto send_cq = CqHandle::find(pd.binding(), wanted.send_cq, "send_cq");
    URXE_TRY(send_cq);
    spec.send_cq = (*send_cq)->object;
    if (wanted.qp_type == IBV_QPT_XRC_SEND) {
        return spec;
    }
    const auto recv_cq = CqHandle::find(pd.binding(), wanted.recv_cq, "recv_cq");
    URXE_TRY(recv_cq);
    spec.recv_cq = (*recv_cq)->object;
    if (wanted.srq != nullptr) {
        const auto srq = SrqHandle::find(pd.binding(), wanted.srq, "srq");
        URXE_TRY(srq);
        spec.srq = (*srq)->object;
    }
    return spec;
}

Result<QpHandle*> create_qp_ex(Binding& binding, ibv_qp_init_attr_ex& wanted) {
    URXE_TRY(check_features(binding.profile(), wanted));
    if (wanted.qp_type == IBV_QPT_XRC_RECV) {
        return create_xrc_target(binding, wanted);
    }
    const auto pd =
        PdHandle::find(binding, has(wanted, IBV_QP_INIT_ATTR_PD) ? wanted.pd : nullptr, "pd");
    URXE_TRY(pd);
    const auto spec = to_spec(**pd, wanted);
    URXE_TRY(spec);

    auto qp = std::make_unique<QpHandle>(binding, wanted.qp_context);
    qp->qp_base.pd = *pd;
    qp->qp_base.send_cq = wanted.send_cq;
    qp->qp_base.recv_cq = spec->recv_cq != nullptr ? wanted.recv_cq : nullptr;
    qp->qp_base.srq = spec->srq != nullptr ? wanted.srq : nullptr;
    if (has(wanted, IBV_QP_INIT_ATTR_SEND_OPS_FLAGS)) {
        add_send_builders(*qp);
    }

    const Engine::Guard guard(binding.engine());
    URXE_TRY(qp->attach(Qp::create(binding.context(), *spec)));
    qp->describe();
    (*pd)->add_member(*qp);
    wanted.cap = qp->object->capabilities();
    if (check::Checker* checker = binding.checker()) {
        check::Checker::if_memory_allows([&] { checker->work.add(*qp->object, *spec); });
    }
    return publish(std::move(qp));
}

Result<QpHandle*> create_qp(PdHandle& pd, ibv_qp_init_attr& wanted) {
    ibv_qp_init_attr_ex extended = {
        .qp_context = wanted.qp_context,
        .send_cq = wanted.send_cq,
        .recv_cq = wanted.recv_cq,
        .srq = wanted.srq,
        .cap = wanted.cap,
        .qp_type = wanted.qp_type,
        .sq_sig_all = wanted.sq_sig_all,
        .comp_mask = IBV_QP_INIT_ATTR_PD,
        .pd = &pd,
    };
    auto qp = create_qp_ex(pd.binding(), extended);
    wanted.cap = extended.cap;
    return qp;
}

bool is_looped_back(const Qp& qp) {
    const Device& device = qp.device();
    return device.port().index_of(qp.route().destination) &&
           device.find<Qp>(qp.peer().value()) != nullptr;
}

Status modify_qp(QpHandle& qp, const ibv_qp_attr& attributes, int mask) {
    Engine::Guard guard(qp.engine());
    guard.settle(*qp.object);
    URXE_TRY(qp.modify(guard, attributes, mask));
    if (check::Checker* checker = qp.binding().checker()) {
        // Only a program with a peer elsewhere may leave its connection to exit.
        if (qp.object->state() == IBV_QPS_RTR && !is_looped_back(*qp.object)) {
            checker->leaks.advance(static_cast<Handle*>(&qp), check::LeakCheck::Stage::connected);
        } else if (qp.object->state() == IBV_QPS_RESET) {
            checker->work.was_reset(*qp.object);
        }
    }
    return {};
}

// Gives every attribute, whatever the mask asks for.
Status query_qp(QpHandle& qp, ibv_qp_attr& attributes, int /*mask*/, ibv_qp_init_attr& initial) {
    const Engine::Guard guard(qp.engine());
    const Result<ibv_qp_attr> current = qp.query(guard);
    URXE_TRY(current);
    attributes = *current;
    initial = {
        .qp_context = qp.qp_base.qp_context,
        .send_cq = qp.qp_base.send_cq,
        .recv_cq = qp.qp_base.recv_cq,
        .srq = qp.qp_base.srq,
        .cap = qp.object->capabilities(),
        .qp_type = qp.object->type(),
        .sq_sig_all = qp.object->signals_all() ? 1 : 0,
    };
    return {};
}

}  // namespace

QpHandle::QpHandle(Binding& binding, void* user_context)
    : ObjectHandle(binding), events_(&binding.async_events(), static_cast<C*>(this)) {
    qp_base.qp_context = user_context;
    ::pthread_mutex_init(&qp_base.mutex, nullptr);
    ::pthread_cond_init(&qp_base.cond, nullptr);
}

void QpHandle::describe() {
    qp_base.qp_num = object->number().value();
    qp_base.qp_type = object->type();
    qp_base.state = object->state();
}

Status QpHandle::release(Engine::Guard& guard) {
    guard.settle(*object);
    return ObjectHandle::release(guard);
}

// ibv_query_qp_data_in_order keeps libibverbs' own answer, which is no: the last byte of a message
// lands last, but a copy stores the others in any order.
void add_qp_verbs(abi::OpTable& ops) {
    add_verb<"ibv_create_qp", create_qp>(ops);
    add_verb<"ibv_create_qp_ex", create_qp_ex>(ops);
    add_verb<"ibv_modify_qp", modify_qp>(ops);
    add_verb<"ibv_query_qp", query_qp>(ops);
    add_verb<"ibv_destroy_qp", QpHandle::destroy_verb>(ops);
}

}  // namespace urxe::provider
