// A QP's creation, and its state machine (IBA 10.3).
#include "rxe/qp.h"

#include "rxe/device.h"
#include "rxe/qp_attributes.h"
#include "rxe/transport/transport.h"

namespace urxe {
namespace {

Service service_of(ibv_qp_type type) {
    switch (type) {
        case IBV_QPT_RC: return Service::rc;
        case IBV_QPT_UC: return Service::uc;
        case IBV_QPT_UD: return Service::ud;
        default: return Service::xrc;
    }
}

// The QpSpec without the fields that its type of QP ignores.
QpSpec relevant_part(QpSpec spec) {
    if (spec.type == IBV_QPT_XRC_RECV) {
        return {.type = spec.type, .xrcd = spec.xrcd};
    }
    spec.xrcd = nullptr;
    if (spec.type == IBV_QPT_XRC_SEND) {
        spec.recv_cq = nullptr;
        spec.srq = nullptr;
    }
    if (spec.type == IBV_QPT_XRC_SEND || spec.srq != nullptr) {
        spec.capabilities.max_recv_wr = spec.capabilities.max_recv_sge = 0;
    } else {
        spec.capabilities.max_recv_sge = std::max(spec.capabilities.max_recv_sge, 1U);
    }
    return spec;
}

Status check_capabilities(const Profile& profile, const ibv_qp_cap& wanted) {
    struct Bound {
        std::string_view name;
        std::uint32_t value;
        Cap cap;
    };
    for (const Bound& bound :
         {Bound{"cap.max_send_wr", wanted.max_send_wr, Cap::max_qp_wr},
          Bound{"cap.max_recv_wr", wanted.max_recv_wr, Cap::max_qp_wr},
          Bound{"cap.max_send_sge", wanted.max_send_sge, Cap::max_sge},
          Bound{"cap.max_recv_sge", wanted.max_recv_sge, Cap::max_sge},
          Bound{"cap.max_inline_data", wanted.max_inline_data, Cap::max_inline_data}}) {
        URXE_TRY(profile.check(bound.cap, bound.name, bound.value));
    }
    return {};
}

Status check(const Context& context, const QpSpec& spec) {
    switch (spec.type) {
        case IBV_QPT_XRC_RECV:
            return spec.xrcd != nullptr ? Status()
                                        : fail(EINVAL, "an XRC_RECV QP needs an XRC domain");
        case IBV_QPT_RC:
        case IBV_QPT_UC:
        case IBV_QPT_UD:
        case IBV_QPT_XRC_SEND: break;
        case IBV_QPT_RAW_PACKET:
        case IBV_QPT_DRIVER: return fail(EOPNOTSUPP, "the device has RC, UC, UD and XRC QPs only");
        default: return fail(EINVAL, "there is no QP type {}", static_cast<int>(spec.type));
    }
    if (spec.pd == nullptr || spec.send_cq == nullptr ||
        (spec.recv_cq == nullptr && spec.type != IBV_QPT_XRC_SEND)) {
        return fail(EINVAL, "a QP needs a PD, a send_cq and a recv_cq");
    }
    for (const Object* part :
         std::initializer_list<const Object*>{spec.pd, spec.send_cq, spec.recv_cq, spec.srq}) {
        if (part != nullptr && &part->context() != &context) {
            return fail(EINVAL, "the QP's {} belongs to another context", info(part->kind()).name);
        }
    }
    if (spec.srq != nullptr && spec.srq->xrcd() != nullptr) {
        return fail(EINVAL, "an XRC SRQ cannot be a QP's receive queue");
    }
    const Profile& profile = context.device().profile();
    if (spec.type == IBV_QPT_XRC_SEND) {
        URXE_TRY(profile.require(Cap::device_cap_flags, IBV_DEVICE_XRC, "XRC", "an XRC QP"));
    }
    return check_capabilities(profile, spec.capabilities);
}

}  // namespace

Result<Route> resolve_peer(Device& device, const ibv_ah_attr& vector) {
    auto route = resolve_address(device, vector);
    if (route && route->destination.is_multicast()) {
        return fail(EINVAL, "a connected QP cannot send to the multicast GID {}",
                    route->destination);
    }
    return route;
}

Result<Qp*> Qp::create(Context& context, const QpSpec& spec) {
    const QpSpec relevant = relevant_part(spec);
    URXE_TRY(check(context, relevant));
    Device& device = context.device();
    const Result<Shard*> shard =
        relevant.xrcd != nullptr
            ? device.first_shard()
            : device.choose_shard({relevant.send_cq, relevant.recv_cq, relevant.srq});
    URXE_TRY(shard);
    auto qp = device.make_qp(context, **shard, relevant);
    if (qp) {
        device.place(**shard, {relevant.send_cq, relevant.recv_cq, relevant.srq});
    }
    return qp;
}

Qp::Qp(Context& context, Shard& shard, const QpSpec& spec)
    : Object(context),
      shard_(shard),
      type_(spec.type),
      service_(service_of(spec.type)),
      signal_all_(spec.signal_all),
      has_profile_(device().profile().is_set()),
      pd_(spec.pd),
      xrcd_(spec.xrcd),
      send_cq_(spec.send_cq),
      recv_cq_(spec.recv_cq),
      srq_(spec.srq),
      send_queue_(spec.type, spec.capabilities, device().profile()),
      receive_queue_(spec.capabilities.max_recv_wr, device().profile().most(Cap::max_qp_wr),
                     spec.capabilities.max_recv_sge) {}

Qp::~Qp() {
    purge_completions();
}

ibv_qp_cap Qp::capabilities() const {
    if (type_ == IBV_QPT_XRC_RECV) {
        return {};
    }
    return {.max_send_wr = send_queue_.capacity(),
            .max_recv_wr = receive_queue_.capacity(),
            .max_send_sge = send_queue_.max_sge(),
            .max_recv_sge = receive_queue_.max_sge(),
            .max_inline_data = send_queue_.max_inline()};
}

ibv_qp_attr Qp::query() const {
    ibv_qp_attr current = attributes_;
    current.cur_qp_state = state();
    current.cap = capabilities();
    if (type_ == IBV_QPT_UD) {
        current.path_mtu = static_cast<ibv_mtu>(mtu_code(device().port().mtu));
    }
    if (transport_) {
        current.sq_psn = transport_->send_psn().value();
        current.rq_psn = transport_->expected_psn().value();
    }
    return current;
}

QpReport Qp::report() const {
    const ibv_qp_attr current = query();
    return {
        .number = number(),
        .exists = true,
        .type = static_cast<std::uint8_t>(type_),
        .state = static_cast<std::uint8_t>(state()),
        .mtu = static_cast<std::uint16_t>(current.path_mtu != 0 ? mtu_bytes(current.path_mtu) : 0),
        .local_gid = route_.source,
        .peer_gid = route_.destination,
        .peer = peer(),
        .send_psn = Psn(current.sq_psn),
        .expected_psn = Psn(current.rq_psn),
        .sends_outstanding = send_queue_.size(),
        .receives_posted = srq_ ? srq_->size() : receive_queue_.size(),
        .overflows = shard_.links().overflows(),
        .owes_replies = transport_ && transport_->owes_replies()};
}

Status Qp::modify(const ibv_qp_attr& attributes, int mask) {
    const unsigned given = applicable_attributes(type_, static_cast<unsigned>(mask));
    URXE_TRY(
        check_modification(type_, state(), attributes, given, device().port(), device().profile()));
    const ibv_qp_state next = (given & IBV_QP_STATE) != 0 ? attributes.qp_state : state();
    if (next != IBV_QPS_RESET && next != IBV_QPS_ERR) {
        URXE_TRY(device().check_present());
    }
    std::unique_ptr<Transport> transport = next == IBV_QPS_RTR ? make_transport(*this) : nullptr;
    if ((given & IBV_QP_AV) != 0) {
        URXE_TRY(connect(attributes, given));
    }

    // Nothing fails from here on.
    if (transport) {
        transport_ = std::move(transport);
    }
    copy_attributes(attributes_, attributes, given);
    if ((given & IBV_QP_PATH_MTU) != 0) {
        mtu_shift_ = std::countr_zero(mtu_bytes(attributes.path_mtu));
    }
    enter(next);
    return {};
}

Status Qp::connect(const ibv_qp_attr& wanted, unsigned mask) {
    if (attributes_.sq_draining != 0) {
        return fail(EBUSY, "the address cannot change until the send queue has drained");
    }
    auto route = resolve_peer(device(), wanted.ah_attr);
    URXE_TRY(route);
    const Qpn destination = (mask & IBV_QP_DEST_QPN) != 0 ? Qpn(wanted.dest_qp_num) : peer();
    auto path = shard_.links().path_to(*route, destination);
    URXE_TRY(path);
    route_ = *route;
    path_ = std::move(*path);
    if (is_reliable(service_)) {
        route_.set_ecn(Route::ecn_capable);
        owed_ack_ = &shard_.links().owed_ack(number());
        // The socket of a peer on this device overflows just because it waits for a core.
        owed_ack_->connect(
            route_, service_, destination,
            path_->medium() == Medium::lossy && shard_.links().is_on_device(route_.destination));
    }
    return {};
}

Status Qp::mirror(const ibv_qp_attr& attributes, const Route& route) {
    if (!path_ || route != route_) {
        auto path = shard_.links().path_to(route, Qpn(attributes.dest_qp_num));
        URXE_TRY(path);
        route_ = route;
        path_ = std::move(*path);
    }
    if (!transport_) {
        transport_ = make_transport(*this);
    }
    attributes_ = attributes;
    mtu_shift_ = std::countr_zero(mtu_bytes(attributes.path_mtu));
    return {};
}

Responder& Qp::responder() {
    return *transport_->responder();
}

void Qp::enter(ibv_qp_state next) {
    if (next == IBV_QPS_RESET) {
        reset();
        return;
    }
    if (next == IBV_QPS_ERR) {
        enter_error();
        return;
    }
    const ibv_qp_state previous = std::exchange(attributes_.qp_state, next);
    if (next == IBV_QPS_RTR) {
        transport_->start_receiving(Psn(attributes_.rq_psn));
    } else if (next == IBV_QPS_RTS && previous == IBV_QPS_RTR) {
        transport_->start_sending(Psn(attributes_.sq_psn));
    } else if (next == IBV_QPS_SQD && previous == IBV_QPS_RTS) {
        attributes_.sq_draining = 1;
        notice_drain();
    } else if (previous == IBV_QPS_SQD || previous == IBV_QPS_SQE) {
        if (next == IBV_QPS_RTS) {
            attributes_.sq_draining = attributes_.en_sqd_async_notify = 0;
        }
        transport_->resume();
    }
}

void Qp::notice_drain() {
    if (attributes_.sq_draining != 0 && !transport_->is_sending()) {
        attributes_.sq_draining = 0;
        if (attributes_.en_sqd_async_notify != 0) {
            raise(IBV_EVENT_SQ_DRAINED);
        }
    }
}

void Qp::fail_with(ibv_event_type event, std::string_view reason) {
    if (state() != IBV_QPS_ERR) {
        explain(reason);
        raise(event);
        enter_error();
    }
}

void Qp::enter_error() {
    if (std::exchange(attributes_.qp_state, IBV_QPS_ERR) == IBV_QPS_ERR) {
        return;
    }
    attributes_.sq_draining = 0;
    if (transport_) {
        transport_->stop_sending();
        transport_->stop_receiving();
    }
    flush_sends();
    flush_receives();
    if (srq_) {
        raise(IBV_EVENT_QP_LAST_WQE_REACHED);
    }
}

void Qp::disconnect() {
    enter_error();
    transport_.reset();
    path_.reset();
}

void Qp::reset() {
    if (owed_ack_ != nullptr) {
        owed_ack_->forget();  // or it could answer a request of the next connection
    }
    purge_completions();
    transport_.reset();
    path_.reset();
    send_queue_.reset();
    receive_queue_.clear();
    attributes_ = {};
    route_ = {};
    established_ = false;
    has_excess_reads_ = false;
}

// As on hardware: a program that has freed a connection must not poll its completions.
void Qp::purge_completions() {
    if (send_cq_) {
        send_cq_->purge(send_queue_.completions());
    }
    if (recv_cq_) {
        recv_cq_->purge(receive_completions_);
    }
}

void Qp::explain(std::string_view reason) const {
    shard_.links().explain(fmt::format("QP {}: {}", number(), reason));
}

}  // namespace urxe
