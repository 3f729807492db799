// What the probes share. They measure what perftest cannot, as ordinary libibverbs programs, and
// the end of the process frees what they create.
#pragma once

#include "tools/benchmark/harness.h"

#include <infiniband/verbs.h>

namespace urxe::bench {

inline constexpr unsigned rights =
    IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ;
inline constexpr std::uint32_t small_message = 8;
inline constexpr std::uint32_t large_message = 65536;
inline constexpr std::uint32_t stream_depth = 128;

template <class T>
T* made(T* object, const char* action) {
    require(object != nullptr, action);
    return object;
}

inline void succeed(int code, const char* action) {
    errno = code;
    require(code == 0, action);
}

inline ibv_context* open_device() {
    for (ibv_device** device = made(ibv_get_device_list(nullptr), "ibv_get_device_list");
         *device != nullptr; ++device) {
        if (std::string_view(ibv_get_device_name(*device)) == "urxe0") {
            return made(ibv_open_device(*device), "ibv_open_device");
        }
    }
    throw std::runtime_error("there is no device urxe0; use `urxe run`");
}

struct Device {
    [[nodiscard]] ibv_cq* create_cq(std::size_t size = stream_depth,
                                    ibv_comp_channel* channel = nullptr) const {
        return made(ibv_create_cq(context, static_cast<int>(size), nullptr, channel, 0),
                    "ibv_create_cq");
    }

    [[nodiscard]] ibv_qp* create_qp(ibv_cq* cq, std::uint32_t depth,
                                    ibv_qp_type type = IBV_QPT_RC) const {
        ibv_qp_init_attr attributes{.send_cq = cq,
                                    .recv_cq = cq,
                                    .cap = {.max_send_wr = depth,
                                            .max_recv_wr = depth,
                                            .max_send_sge = 1,
                                            .max_recv_sge = 1},
                                    .qp_type = type,
                                    .sq_sig_all = 1};
        return made(ibv_create_qp(pd, &attributes), "ibv_create_qp");
    }

    [[nodiscard]] ibv_mr* register_memory(void* memory, std::size_t size) const {
        return made(ibv_reg_mr(pd, memory, size, rights), "ibv_reg_mr");
    }

    // Has room for a large message.
    [[nodiscard]] ibv_mr* create_buffer() const {
        auto* memory = new char[large_message];
        std::fill_n(memory, large_message, 'x');
        return register_memory(memory, large_message);
    }

    ibv_context* context = open_device();
    ibv_pd* pd = made(ibv_alloc_pd(context), "ibv_alloc_pd");
};

inline ibv_ah_attr loopback_address(ibv_context* context) {
    constexpr int ipv4_gid = 1;
    ibv_ah_attr address{
        .grh = {.sgid_index = ipv4_gid, .hop_limit = 64}, .is_global = 1, .port_num = 1};
    require(ibv_query_gid(context, 1, ipv4_gid, &address.grh.dgid) == 0, "ibv_query_gid");
    return address;
}

inline void move_to(ibv_qp* qp, ibv_qp_state state, ibv_qp_attr attributes, int mask) {
    attributes.qp_state = state;
    succeed(ibv_modify_qp(qp, &attributes, IBV_QP_STATE | mask), "ibv_modify_qp");
}

inline void connect(ibv_qp* qp, std::uint32_t peer) {
    const ibv_qp_attr attributes{.path_mtu = IBV_MTU_4096,
                                 .dest_qp_num = peer,
                                 .qp_access_flags = rights,
                                 .ah_attr = loopback_address(qp->context),
                                 .max_rd_atomic = 1,
                                 .max_dest_rd_atomic = 1,
                                 .port_num = 1,
                                 .timeout = 18,
                                 .retry_cnt = 7};
    move_to(qp, IBV_QPS_INIT, attributes, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
    move_to(qp, IBV_QPS_RTR, attributes,
            IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
    move_to(qp, IBV_QPS_RTS, attributes,
            IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                IBV_QP_MAX_QP_RD_ATOMIC);
}

// Polls once, and returns how many completions it has shown to `visit`.
inline std::size_t reap(ibv_cq* cq, auto visit) {
    std::array<ibv_wc, 16> completions{};
    const int count = ibv_poll_cq(cq, completions.size(), completions.data());
    require(count >= 0, "ibv_poll_cq");
    for (const ibv_wc& completion : std::span(completions).first(count)) {
        if (completion.status != IBV_WC_SUCCESS) {
            throw std::runtime_error(ibv_wc_status_str(completion.status));
        }
        visit(completion);
    }
    return count;
}

inline std::size_t reap(ibv_cq* cq) {
    return reap(cq, [](const ibv_wc&) {});
}

inline void await(ibv_cq* cq, std::size_t completions) {
    for (std::size_t count = 0; count < completions;) {
        count += reap(cq);
    }
}

// What a peer must know of an endpoint.
struct Card {
    std::uint64_t address;
    std::uint32_t rkey;
    std::uint32_t qpn;
};

// A QP with the buffer that it sends from and receives into.
struct Endpoint {
    Endpoint(ibv_qp* queue_pair, ibv_mr* region) : qp(queue_pair), buffer(region) {}
    Endpoint(const Device& device, ibv_cq* cq)
        : Endpoint(device.create_qp(cq, stream_depth), device.create_buffer()) {}

    [[nodiscard]] ibv_cq* cq() const { return qp->send_cq; }
    [[nodiscard]] Card card() const {
        return {reinterpret_cast<std::uintptr_t>(buffer->addr), buffer->rkey, qp->qp_num};
    }

    void connect_to(Card card) {
        peer = card;
        connect(qp, peer.qpn);
    }
    // Returns once the other process is connected too.
    Endpoint connected_over(int socket) && {
        connect_to(trade(socket, card()));
        trade(socket, true);
        return *this;
    }

    void post(ibv_send_wr request, std::uint32_t size) const {
        ibv_sge local{card().address, size, buffer->lkey};
        ibv_send_wr* refused = nullptr;
        request.sg_list = &local;
        request.num_sge = 1;
        succeed(ibv_post_send(qp, &request, &refused), "ibv_post_send");
    }
    void post(ibv_wr_opcode opcode, std::uint32_t size = small_message) const {
        post({.opcode = opcode, .wr = {.rdma = {peer.address, peer.rkey}}}, size);
    }
    void post_receive() const {
        ibv_sge local{card().address, large_message, buffer->lkey};
        ibv_recv_wr request{.sg_list = &local, .num_sge = 1};
        ibv_recv_wr* refused = nullptr;
        succeed(ibv_post_recv(qp, &request, &refused), "ibv_post_recv");
    }

    ibv_qp* qp;
    ibv_mr* buffer;
    Card peer{};
};

// Keeps the queue full for that long, and returns the writes a second.
inline double write_rate(const Endpoint& end, std::uint32_t size, double seconds) {
    std::size_t posted = 0;
    std::size_t completed = 0;
    const Stopwatch watch;
    while (watch.seconds() < seconds) {
        for (; posted - completed < stream_depth; ++posted) {
            end.post(IBV_WR_RDMA_WRITE, size);
        }
        completed += reap(end.cq());
    }
    await(end.cq(), posted - completed);
    return static_cast<double>(posted) / watch.seconds();
}

// In Gb/s.
inline double bandwidth(const Endpoint& end, double seconds) {
    return write_rate(end, large_message, seconds) * large_message * 8 / 1e9;
}

}  // namespace urxe::bench
