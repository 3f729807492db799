// How a program's connect, accept, reject and disconnect become CM messages.
#include "tools/broker/cm/id.h"

namespace urxe::cm {
namespace {

constexpr std::uint8_t max_retry_count = 7;
constexpr std::uint8_t target_ack_delay = 15;

// Some servers close their listener after a first connection, say over it that they are ready, and
// only then listen again. They win that race on hardware, where the client needs milliseconds to
// make its QP. So a server that has a connection from here gets this long to listen.
constexpr std::chrono::milliseconds listener_grace{500};

Bytes private_data_of(const rdma_ucm_conn_param& parameters) {
    return bytes_of(parameters.private_data).first(parameters.private_data_len);
}

Status fill(MutableBytes field, Bytes private_data) {
    if (private_data.size() > field.size()) {
        return fail(EINVAL, "{} bytes of private data are too many: this call can carry {}",
                    private_data.size(), field.size());
    }
    std::ranges::copy(private_data, field.begin());
    return {};
}

Result<Transport> transport_of(ibv_qp_type type) {
    switch (type) {
        case IBV_QPT_RC: return Transport::rc;
        case IBV_QPT_UC: return Transport::uc;
        case IBV_QPT_XRC_SEND: return Transport::xrc;
        default: return fail(EINVAL, "an ID for QP type {} cannot connect", static_cast<int>(type));
    }
}

}  // namespace

Status Id::connect(const rdma_ucm_conn_param& parameters, rdma_ucm_ece ece) {
    URXE_TRY(expect(State::route_resolved, "connect"));
    if (endpoint_.remote.ip.is_multicast()) {
        return fail(EINVAL, "cannot connect to the multicast group {}", endpoint_.remote.ip);
    }
    auto connection = is_datagram() ? send_lookup(parameters)
                                    : send_request(parameters, {ece.vendor_id, ece.attr_mod});
    URXE_TRY(connection);
    begin_connection(*connection);
    return {};
}

Status Id::accept(const rdma_ucm_conn_param& parameters, rdma_ucm_ece ece, std::uint64_t uid) {
    URXE_TRY(expect(State::connecting, "accept on"));
    const Ece options{ece.vendor_id, ece.attr_mod};
    const SidrRep answer{.qpn = Qpn(parameters.qp_num), .qkey = datagram_qkey, .ece = options};
    URXE_TRY(is_datagram() ? send_answer(answer, private_data_of(parameters))
                           : send_reply(parameters, options));
    uid_ = uid;
    return {};
}

Status Id::establish() {
    URXE_TRY(expect(State::connecting, "establish"));
    return manager_->agent().confirm(connection_);
}

Status Id::reject(RejectReason reason, Bytes private_data) {
    URXE_TRY(expect(State::connecting, "reject on"));
    if (is_datagram()) {
        return send_answer({.status = SidrStatus::rejected}, private_data);
    }
    Rej rej{.reason = reason};
    URXE_TRY(fill(rej.private_data, private_data));
    return manager_->agent().reject(connection_, rej);
}

Status Id::notice_traffic() {
    URXE_TRY(expect(State::connecting, "notify"));
    return manager_->agent().notice_traffic(connection_, now());
}

Status Id::disconnect() {
    if (state_ != State::listening) {
        URXE_TRY(expect(State::connecting, "disconnect"));
        manager_->agent().disconnect(connection_, now());
    }
    return {};
}

void Id::begin_connection(CommId connection) {
    connection_ = connection;
    state_ = State::connecting;
    manager_->adopt(connection, *this);
}

Manager::Servers::key_type Id::server() const {
    return {endpoint_.remote.ip, endpoint_.remote.port};
}

void Id::remember_server() {
    manager_->servers().insert(server());
    is_server_counted_ = true;
}

void Id::forget_server() {
    if (std::exchange(is_server_counted_, false)) {
        manager_->servers().extract(server());
    }
}

std::uint64_t Id::service_id() const {
    return ServicePort{binding_.space, endpoint_.remote.port}.id();
}

Duration Id::grace() const {
    return manager_->servers().contains(server()) ? listener_grace : Duration{};
}

Result<CommId> Id::send_request(const rdma_ucm_conn_param& parameters, Ece ece) {
    auto transport = transport_of(endpoint_.qp_type);
    URXE_TRY(transport);
    const QpParameters negotiated{.receive_psn = manager_->random_psn(),
                                  .responder_resources = parameters.responder_resources,
                                  .initiator_depth = parameters.initiator_depth,
                                  .retry_count = std::min(parameters.retry_count, max_retry_count)};
    Req req{.service_id = service_id(),
            .transport = *transport,
            .qpn = Qpn(parameters.qp_num),
            .starting_psn = negotiated.receive_psn,
            .initiator_depth = negotiated.initiator_depth,
            .flow_control = parameters.flow_control != 0,
            .mtu = endpoint_.mtu,
            .ack_timeout = endpoint_.ack_timeout,
            .ece = ece};
    // An XRC initiator receives no requests.
    if (*transport != Transport::xrc) {
        req.responder_resources = negotiated.responder_resources;
        req.retry_count = negotiated.retry_count;
        req.rnr_retry_count = std::min(parameters.rnr_retry_count, max_retry_count);
        req.srq = parameters.srq != 0;
    }
    URXE_TRY(fill_request(req.private_data, parameters));
    endpoint_.negotiated = negotiated;
    return manager_->agent().connect(endpoint_.path, req, now(), grace());
}

Result<CommId> Id::send_lookup(const rdma_ucm_conn_param& parameters) {
    SidrReq req{.service_id = service_id()};
    URXE_TRY(fill_request(req.private_data, parameters));
    return manager_->agent().look_up(endpoint_.path, req, now(), grace());
}

Status Id::fill_request(MutableBytes field, const rdma_ucm_conn_param& parameters) const {
    IpHeader{endpoint_.local.ip, endpoint_.remote.ip, endpoint_.local.port}.write(field);
    return fill(field.subspan(IpHeader::size), private_data_of(parameters));
}

Status Id::send_reply(const rdma_ucm_conn_param& parameters, Ece ece) {
    QpParameters negotiated = endpoint_.negotiated.value_or(QpParameters{});
    negotiated.responder_resources = parameters.responder_resources;
    negotiated.initiator_depth = parameters.initiator_depth;
    Rep rep{.starting_psn = negotiated.receive_psn,
            .responder_resources = negotiated.responder_resources,
            .target_ack_delay = target_ack_delay,
            .rnr_retry_count = std::min(parameters.rnr_retry_count, max_retry_count),
            .ece = ece};
    if (endpoint_.qp_type == IBV_QPT_XRC_RECV) {
        rep.xrc_qpn = Qpn(parameters.qp_num);
        rep.srq = true;
    } else {
        rep.qpn = Qpn(parameters.qp_num);
        rep.initiator_depth = negotiated.initiator_depth;
        rep.flow_control = parameters.flow_control != 0;
        rep.srq = parameters.srq != 0;
    }
    URXE_TRY(fill(rep.private_data, private_data_of(parameters)));
    URXE_TRY(manager_->agent().accept(connection_, rep, now()));
    endpoint_.negotiated = negotiated;
    return {};
}

Status Id::send_answer(SidrRep rep, Bytes private_data) {
    URXE_TRY(fill(rep.private_data, private_data));
    return manager_->agent().answer(connection_, rep);
}

}  // namespace urxe::cm
