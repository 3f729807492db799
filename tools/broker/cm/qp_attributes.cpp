// The attributes that take a QP through INIT, RTR and RTS (IBA 12.9.6).
#include "tools/broker/cm/endpoint.h"

namespace urxe::cm {
namespace {

void add_init(ib_uverbs_qp_attr& attributes, const Endpoint& endpoint) {
    attributes.qp_attr_mask |= IBV_QP_PKEY_INDEX | IBV_QP_PORT;
    if (endpoint.qp_type == IBV_QPT_UD) {
        attributes.qp_attr_mask |= IBV_QP_QKEY;
        attributes.qkey = datagram_qkey;
        return;
    }
    attributes.qp_attr_mask |= IBV_QP_ACCESS_FLAGS;
    if (endpoint.negotiated) {
        attributes.qp_access_flags = IBV_ACCESS_REMOTE_WRITE;
    }
    if (endpoint.negotiated && endpoint.negotiated->responder_resources > 0) {
        attributes.qp_access_flags |= IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC |
                                      access_flush_global | access_flush_persistent;
    }
}

void add_rtr(ib_uverbs_qp_attr& attributes, const Endpoint& endpoint,
             const QpParameters& negotiated) {
    attributes.qp_attr_mask |= IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN;
    attributes.path_mtu = endpoint.mtu;
    attributes.dest_qp_num = negotiated.remote_qpn.value_or(Qpn()).value();
    attributes.rq_psn = negotiated.receive_psn.value();
    if (endpoint.qp_type == IBV_QPT_RC || endpoint.qp_type == IBV_QPT_XRC_RECV) {
        attributes.qp_attr_mask |= IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
        attributes.max_dest_rd_atomic = negotiated.responder_resources;
    }
}

void add_rts(ib_uverbs_qp_attr& attributes, const Endpoint& endpoint,
             const QpParameters& negotiated) {
    attributes.qp_attr_mask |= IBV_QP_SQ_PSN;
    attributes.sq_psn = negotiated.send_psn.value();
    if (endpoint.qp_type != IBV_QPT_UC) {
        attributes.qp_attr_mask |= IBV_QP_TIMEOUT;
        attributes.timeout = endpoint.ack_timeout;
    }
    if (endpoint.qp_type == IBV_QPT_RC || endpoint.qp_type == IBV_QPT_XRC_SEND) {
        attributes.qp_attr_mask |= IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC;
        attributes.retry_cnt = negotiated.retry_count;
        attributes.rnr_retry = negotiated.rnr_retry_count;
        attributes.max_rd_atomic = negotiated.initiator_depth;
    }
}

}  // namespace

Result<ib_uverbs_ah_attr> address_vector(const Port& port, const Route& path) {
    const auto index = port.index_of(path.source);
    if (!index) {
        return fail(EADDRNOTAVAIL, "{} is no longer an address of this device", path.source);
    }
    ib_uverbs_ah_attr vector{.grh = {.flow_label = path.flow_label,
                                     .sgid_index = static_cast<std::uint8_t>(*index),
                                     .hop_limit = path.hop_limit,
                                     .traffic_class = path.traffic_class},
                             .is_global = 1,
                             .port_num = port_number};
    std::ranges::copy(path.destination.raw, std::begin(vector.grh.dgid));
    return vector;
}

Result<ib_uverbs_qp_attr> qp_attributes(const Port& port, const Endpoint& endpoint,
                                        std::uint32_t state) {
    if (!endpoint.is_on_device()) {
        return fail(EINVAL, "the ID has no device yet: bind it or resolve an address first");
    }
    ib_uverbs_qp_attr attributes{.qp_attr_mask = IBV_QP_STATE, .qp_state = state};
    attributes.port_num = port_number;
    // Before there is a connection Linux answers so for any state, and programs rely on it.
    if (state == IBV_QPS_INIT || (!endpoint.negotiated && state <= IBV_QPS_ERR)) {
        add_init(attributes, endpoint);
        return attributes;
    }
    if (state != IBV_QPS_RTR && state != IBV_QPS_RTS) {
        return fail(EINVAL, "a connection has attributes for INIT, RTR and RTS, not for state {}",
                    state);
    }
    if (!endpoint.negotiated || !endpoint.negotiated->remote_qpn) {
        return fail(EINVAL, "the attributes for RTR and RTS are not known until the peer accepts");
    }
    if (state == IBV_QPS_RTS) {
        add_rts(attributes, endpoint, *endpoint.negotiated);
        return attributes;
    }
    auto vector = address_vector(port, endpoint.path);
    URXE_TRY(vector);
    attributes.ah_attr = *vector;
    add_rtr(attributes, endpoint, *endpoint.negotiated);
    return attributes;
}

}  // namespace urxe::cm
