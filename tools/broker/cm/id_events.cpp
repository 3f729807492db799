// How a peer's CM messages become a program's events.
#include "tools/broker/cm/id.h"
#include "tools/broker/cm/resolution.h"

namespace urxe::cm {
namespace {

void put_private_data(auto& parameters, Bytes data) {
    std::memcpy(std::data(parameters.private_data), data.data(), data.size());
    parameters.private_data_len = static_cast<std::uint8_t>(data.size());
}

// What the peer offers, from this end's point of view: its depth is this end's resources.
EventRecord offer(EventType type, const auto& message, Qpn qpn, Bytes private_data) {
    EventRecord record = make_record(type);
    record.param.conn = {.qp_num = qpn.value(),
                         .srq = message.srq,
                         .responder_resources = message.initiator_depth,
                         .initiator_depth = message.responder_resources,
                         .flow_control = message.flow_control,
                         .rnr_retry_count = message.rnr_retry_count};
    put_private_data(record.param.conn, private_data);
    record.ece = {message.ece.vendor, message.ece.options};
    return record;
}

void adopt_offer(QpParameters& negotiated, const auto& message, Qpn qpn) {
    negotiated.remote_qpn = qpn;
    negotiated.send_psn = message.starting_psn;
    negotiated.responder_resources = message.initiator_depth;
    negotiated.initiator_depth = message.responder_resources;
    negotiated.rnr_retry_count = message.rnr_retry_count;
}

// A program's own refusal, and a requester that gave up, need no explanation.
std::string explain(const Rej& rej, const Endpoint& endpoint) {
    const std::string peer = endpoint.remote.to_string();
    switch (rej.reason) {
        case RejectReason::consumer:
        case RejectReason::vendor_option:
        case RejectReason::timeout: return {};
        case RejectReason::invalid_service_id:
            return fmt::format("connection refused: nothing listens on {}", peer);
        case RejectReason::invalid_transport:
            return fmt::format("connection refused: {} listens for another type of QP", peer);
        case RejectReason::stale_connection:
            return fmt::format("connection with {} refused: one of its QPs is connected already",
                               peer);
        case RejectReason::invalid_mtu:
            return fmt::format(
                "connection refused: the path MTU is {} here, but only {} at {}; give both "
                "interfaces the same MTU",
                mtu_bytes(endpoint.mtu), mtu_bytes(static_cast<std::uint8_t>(rej.info >> 60)),
                peer);
        default:
            return fmt::format("connection refused by {}, with CM reason {}", peer,
                               static_cast<int>(rej.reason));
    }
}

std::string explain_silence(const Adapter& adapter, const Route& path) {
    if (!adapter.port().active) {
        return "this device's port is down";
    }
    if (adapter.is_partitioned(path)) {
        return "`urxe fault partition` has cut it off";
    }
    return fmt::format(
        "that host is down, has no RoCE device on that address (urxe needs --netdev or --address "
        "there), or UDP port {} is filtered",
        roce_udp_port);
}

}  // namespace

std::unique_ptr<Id> Id::make_child(const Event& event, const IpHeader& header) const {
    auto child = std::make_unique<Id>(*manager_, binding_.space, endpoint_.qp_type);
    const std::uint32_t scope = interface_of(port(), event.route.source);
    child->endpoint_.local = SocketAddress::of(header.destination, endpoint_.local.port, scope);
    child->endpoint_.remote = SocketAddress::of(header.source, header.source_port, scope);
    child->endpoint_.path = event.route;
    child->begin_connection(event.id);
    return child;
}

void Id::admit(const Event& event, const IpHeader& header, const Req& req) {
    auto child = make_child(event, header);
    QpParameters negotiated{.receive_psn = manager_->random_psn(), .retry_count = req.retry_count};
    adopt_offer(negotiated, req, req.qpn);
    child->endpoint_.negotiated = negotiated;
    child->endpoint_.mtu = req.mtu;
    child->endpoint_.ack_timeout = req.ack_timeout;

    EventRecord record = offer(EventType::connect_request, req, req.qpn,
                               Bytes(req.private_data).subspan(IpHeader::size));
    record.param.conn.retry_count = req.retry_count;
    post(record, {}, std::move(child));
}

void Id::admit(const Event& event, const IpHeader& header, const SidrReq& req) {
    EventRecord record = make_record(EventType::connect_request);
    record.param.ud = {};
    put_private_data(record.param.ud, Bytes(req.private_data).subspan(IpHeader::size));
    post(record, {}, make_child(event, header));
}

void Id::receive(const Event& event) {
    note_change();
    std::visit(
        [&]<class What>(const What& what) {
            if constexpr (!std::is_same_v<What, Req> && !std::is_same_v<What, SidrReq>) {
                this->on(what);
            }
        },
        event.what);
}

void Id::on(const Rep& rep) {
    const Qpn qpn = endpoint_.qp_type == IBV_QPT_XRC_SEND ? rep.xrc_qpn : rep.qpn;
    if (endpoint_.negotiated) {
        adopt_offer(*endpoint_.negotiated, rep, qpn);
    }
    remember_server();
    post(offer(EventType::connect_response, rep, qpn, rep.private_data));
}

void Id::on(const Rej& rej) {
    forget_server();
    EventRecord record = make_record(EventType::rejected, static_cast<int>(rej.reason));
    put_private_data(record.param.conn, rej.private_data);
    post(record, explain(rej, endpoint_));
}

void Id::on(const SidrRep& rep) {
    const auto vector = address_vector(port(), endpoint_.path);
    if (!vector) {
        post(make_record(EventType::unreachable, -vector.error().code), vector.error().reason);
        return;
    }
    const bool valid = rep.status == SidrStatus::valid;
    if (valid) {
        remember_server();
    }
    EventRecord record = make_record(valid ? EventType::established : EventType::unreachable,
                                     static_cast<int>(rep.status));
    record.param.ud = {.qp_num = rep.qpn.value(), .qkey = rep.qkey, .ah_attr = *vector};
    put_private_data(record.param.ud, rep.private_data);
    record.ece = {rep.ece.vendor, rep.ece.options};
    post(record,
         rep.status == SidrStatus::unsupported
             ? fmt::format("nothing listens for datagrams on {}", endpoint_.remote.to_string())
             : "");
}

void Id::on(event::Established /*established*/) {
    post(make_record(EventType::established));
}

void Id::on(event::TimedOut /*timed_out*/) {
    post(make_record(EventType::unreachable, -ETIMEDOUT),
         fmt::format("no answer from {}: {}", endpoint_.remote.to_string(),
                     explain_silence(manager_->adapter(), endpoint_.path)));
}

void Id::on(event::Disconnected disconnected) {
    forget_server();
    post(make_record(EventType::disconnected, disconnected.answered ? 0 : -ETIMEDOUT));
}

void Id::on(event::TimewaitOver /*over*/) {
    post(make_record(EventType::timewait_exit));
}

}  // namespace urxe::cm
