#include "tests/sim/endpoint.h"

#include "tests/sim/network.h"

#include <endian.h>

namespace urxe::sim {
namespace {

Cq& given_or_new(Cq* given, Node& node) {
    return given != nullptr ? *given : must(Cq::create(node.context(), {.entries = 255}));
}

QpSpec completed(QpSpec spec, Node& node, Cq& send_cq, Cq& recv_cq) {
    spec.pd = spec.pd != nullptr ? spec.pd : &node.pd();
    spec.send_cq = &send_cq;
    spec.recv_cq = &recv_cq;
    if (spec.capabilities.max_send_wr == 0) {
        spec.capabilities = {64, 64, 4, 4, 256};
    }
    return spec;
}

int required_for(ibv_qp_state state, ibv_qp_type type) {
    const bool is_ud = type == IBV_QPT_UD;
    const bool is_reliable = !is_ud && type != IBV_QPT_UC;
    if (state == IBV_QPS_INIT) {
        return IBV_QP_PKEY_INDEX | IBV_QP_PORT | (is_ud ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS);
    }
    if (state == IBV_QPS_RTR) {
        return (is_ud ? 0 : IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN) |
               (is_reliable ? IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER : 0);
    }
    constexpr int retries =
        IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC;
    return IBV_QP_SQ_PSN | (is_reliable ? retries : 0);
}

}  // namespace

std::string noise(std::size_t size, std::uint32_t variant) {
    constexpr std::size_t variants = 65521;
    static const std::string source = [] {
        std::string bytes((1U << 20) + 0x10000, '\0');
        Dice dice(0);
        for (std::size_t at = 0; at < bytes.size(); at += sizeof(std::uint64_t)) {
            const std::uint64_t bits = dice.bits();
            std::memcpy(&bytes[at], &bits, sizeof bits);
        }
        return bytes;
    }();
    return source.substr(variant % variants, size);
}

Buffer::Buffer(Pd& pd, std::string content, unsigned access)
    : data(std::move(content)),
      mr_(&must(Mr::create(pd, {address(), data.size(), address(), access}))),
      key_(mr_->key()) {}

Status Buffer::deregister() {
    if (mr_ != nullptr) {
        URXE_TRY(mr_->device().destroy(*mr_));
        mr_ = nullptr;
    }
    return {};
}

std::uint64_t Buffer::word(std::size_t offset) const {
    std::uint64_t value = 0;
    std::memcpy(&value, &data[offset], sizeof value);
    return value;
}

ibv_ah_attr address_vector(const Gid& destination, std::uint8_t gid_index) {
    ibv_ah_attr vector{.grh = {.sgid_index = gid_index}, .is_global = 1, .port_num = port_number};
    std::ranges::copy(destination.raw, vector.grh.dgid.raw);
    return vector;
}

Transition transition_to(ibv_qp_state state, ibv_qp_type type, const Gid& peer_gid, Qpn peer,
                         const Tuning& tuning) {
    return {{.qp_state = state,
             .path_mtu = tuning.mtu,
             .qkey = test_qkey,
             .rq_psn = tuning.psn,
             .sq_psn = tuning.psn,
             .dest_qp_num = peer.value(),
             .qp_access_flags = tuning.access,
             .ah_attr = address_vector(peer_gid, tuning.gid_index),
             .max_rd_atomic = tuning.max_rd_atomic,
             .max_dest_rd_atomic = tuning.max_rd_atomic,
             .min_rnr_timer = tuning.min_rnr_timer,
             .port_num = port_number,
             .timeout = tuning.timeout,
             .retry_cnt = tuning.retry_cnt,
             .rnr_retry = tuning.rnr_retry},
            IBV_QP_STATE | required_for(state, type)};
}

std::vector<ibv_wc> poll_all(Cq& cq) {
    std::vector<ibv_wc> completions;
    for (ibv_wc wc{}; cq.poll(std::span(&wc, 1)) == 1;) {
        completions.push_back(wc);
    }
    return completions;
}

Endpoint::Endpoint(Node& host, QpSpec spec)
    : node(host),
      send_cq(given_or_new(spec.send_cq, host)),
      recv_cq(given_or_new(spec.recv_cq, host)),
      srq(spec.srq),
      qp(must(Qp::create(host.context(), completed(spec, host, send_cq, recv_cq)))) {}

void Endpoint::connect(const Gid& peer_gid, Qpn peer, const Tuning& tuning,
                       ibv_qp_state up_to) const {
    for (const ibv_qp_state state : {IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS}) {
        if (qp.state() < state && state <= up_to) {
            const auto [attributes, mask] = transition_to(state, qp.type(), peer_gid, peer, tuning);
            must(qp.modify(attributes, mask));
        }
    }
}

void Endpoint::connect(const Endpoint& peer, const Tuning& tuning, ibv_qp_state up_to) const {
    connect(gid_of(peer.node.number(), tuning.gid_index), peer.qp.number(), tuning, up_to);
}

void Endpoint::move_to(ibv_qp_state state) const {
    must(qp.modify({.qp_state = state}, IBV_QP_STATE));
}

ibv_send_wr Endpoint::request_for(Work& work) const {
    ibv_send_wr wr{.wr_id = work.id,
                   .sg_list = work.sges.data(),
                   .num_sge = static_cast<int>(work.sges.size()),
                   .opcode = work.opcode,
                   .send_flags = work.flags};
    const bool has_immediate = work_info(work.opcode).extension == Extension::immediate;
    wr.imm_data = has_immediate ? htobe32(work.immediate) : work.immediate;
    wr.qp_type.xrc.remote_srqn = work.srqn;
    const auto [address, key] = work.remote;
    if (qp.type() == IBV_QPT_UD) {
        wr.wr.ud = {nullptr, work.qp.value(), work.qkey};
    } else if (work.opcode == IBV_WR_ATOMIC_CMP_AND_SWP ||
               work.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
        wr.wr.atomic = {address, work.compare_add, work.swap, key.value()};
    } else {
        wr.wr.rdma = {address, key.value()};
    }
    wr.bind_mw = {nullptr, key.value(), {nullptr, address, work.bind_length, work.bind_access}};
    return wr;
}

Status Endpoint::stage(Work work) const {
    return qp.stage_send(request_for(work), work.extras);
}

void Endpoint::post_and_transmit(Work work) const {
    if (node.network().sends_within_posts) {
        must(qp.post_send(request_for(work)));
    } else {
        post(work);
    }
    qp.shard().transmit();
}

void Endpoint::post(const Work& work) const {
    must(stage(work));
    qp.commit_sends();
}

void Endpoint::receive(std::vector<ibv_sge> sges, std::uint64_t id) const {
    const ibv_recv_wr wr{id, nullptr, sges.data(), static_cast<int>(sges.size())};
    must(srq != nullptr ? srq->post(wr) : qp.post_receive(wr));
}

void connect(const Endpoint& a, const Endpoint& b, const Tuning& tuning) {
    a.connect(b, tuning);
    b.connect(a, tuning);
}

}  // namespace urxe::sim
