/* What the test programs share: checks that say where they failed, and two connected RC QPs. */
#pragma once

#include <errno.h>
#include <infiniband/verbs.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(condition)                                                                        \
    do {                                                                                        \
        if (!(condition)) {                                                                     \
            fprintf(stderr, "%s:%d: %s is false (errno: %s)\n", __FILE__, __LINE__, #condition, \
                    strerror(errno));                                                           \
            exit(1);                                                                            \
        }                                                                                       \
    } while (0)

enum { LOOP_BYTES = 4096 };

/* `qp[0]` writes from `buffer[0]` to `buffer[1]`, which is `qp[1]`'s. */
struct loop {
    struct ibv_context* context;
    struct ibv_pd* pd;
    struct ibv_cq* cq;
    struct ibv_mr* mr;
    struct ibv_qp* qp[2];
    unsigned char buffer[2][LOOP_BYTES];
};

static inline struct ibv_context* open_device(void) {
    struct ibv_device** devices = ibv_get_device_list(NULL);
    struct ibv_context* context = NULL;
    CHECK(devices);
    for (struct ibv_device** device = devices; *device; ++device) {
        if (strcmp(ibv_get_device_name(*device), "urxe0") == 0) {
            context = ibv_open_device(*device);
        }
    }
    CHECK(context);
    ibv_free_device_list(devices);
    return context;
}

/* The attributes of a connection to a QP of the same device, through GID 0. */
static inline struct ibv_qp_attr connection_to(uint32_t peer) {
    return (struct ibv_qp_attr){
        .port_num = 1,
        .qp_access_flags = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ,
        .path_mtu = IBV_MTU_1024,
        .dest_qp_num = peer,
        .ah_attr = {.is_global = 1, .port_num = 1, .grh.hop_limit = 1},
        .max_rd_atomic = 1,
        .max_dest_rd_atomic = 1,
        .min_rnr_timer = 12,
        .timeout = 18,
        .retry_cnt = 7,
        .rnr_retry = 7,
    };
}

static inline bool enter_state(struct ibv_qp* qp, enum ibv_qp_state state, struct ibv_qp_attr attr,
                               int mask) {
    attr.qp_state = state;
    return ibv_modify_qp(qp, &attr, IBV_QP_STATE | mask) == 0;
}

static inline bool take_to_rts(struct ibv_qp* qp, struct ibv_qp_attr attr) {
    return enter_state(qp, IBV_QPS_INIT, attr,
                       IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS) &&
           enter_state(qp, IBV_QPS_RTR, attr,
                       IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                           IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER) &&
           enter_state(qp, IBV_QPS_RTS, attr,
                       IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                           IBV_QP_MAX_QP_RD_ATOMIC);
}

/* Takes `qp` to RTS, with its own GID as the peer's. */
static inline bool bring_up(struct ibv_qp* qp, struct ibv_qp_attr attr) {
    struct ibv_global_route* route = &attr.ah_attr.grh;
    return ibv_query_gid(qp->context, 1, route->sgid_index, &route->dgid) == 0 &&
           take_to_rts(qp, attr);
}

static inline void connect_qp(struct ibv_qp* qp, uint32_t peer) {
    CHECK(bring_up(qp, connection_to(peer)));
}

static inline void open_loop(struct loop* loop) {
    memset(loop, 0, sizeof *loop);
    loop->context = open_device();
    CHECK(loop->pd = ibv_alloc_pd(loop->context));
    CHECK(loop->cq = ibv_create_cq(loop->context, 64, NULL, NULL, 0));
    CHECK(loop->mr = ibv_reg_mr(loop->pd, loop->buffer, sizeof loop->buffer,
                                IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE));
    for (int i = 0; i < 2; ++i) {
        struct ibv_qp_init_attr init = {
            .send_cq = loop->cq,
            .recv_cq = loop->cq,
            .cap = {.max_send_wr = 8, .max_recv_wr = 8, .max_send_sge = 1, .max_recv_sge = 1},
            .qp_type = IBV_QPT_RC,
        };
        CHECK(loop->qp[i] = ibv_create_qp(loop->pd, &init));
    }
    connect_qp(loop->qp[0], loop->qp[1]->qp_num);
    connect_qp(loop->qp[1], loop->qp[0]->qp_num);
}

static inline struct ibv_wc next_completion(struct ibv_cq* cq) {
    struct ibv_wc completion;
    int count = 0;
    while ((count = ibv_poll_cq(cq, 1, &completion)) == 0) {
    }
    CHECK(count == 1);
    return completion;
}

/* Moves a buffer full of `fill` across, and checks it. */
static inline void transfer(struct loop* loop, unsigned char fill) {
    struct ibv_sge source = {(uintptr_t)loop->buffer[0], LOOP_BYTES, loop->mr->lkey};
    struct ibv_send_wr request = {
        .sg_list = &source,
        .num_sge = 1,
        .opcode = IBV_WR_RDMA_WRITE,
        .send_flags = IBV_SEND_SIGNALED,
        .wr.rdma = {(uintptr_t)loop->buffer[1], loop->mr->rkey},
    };
    struct ibv_send_wr* refused = NULL;
    memset(loop->buffer[0], fill, LOOP_BYTES);
    CHECK(ibv_post_send(loop->qp[0], &request, &refused) == 0);
    CHECK(next_completion(loop->cq).status == IBV_WC_SUCCESS);
    CHECK(memcmp(loop->buffer[0], loop->buffer[1], LOOP_BYTES) == 0);
}

static inline void close_loop(struct loop* loop) {
    CHECK(ibv_destroy_qp(loop->qp[0]) == 0);
    CHECK(ibv_destroy_qp(loop->qp[1]) == 0);
    CHECK(ibv_dereg_mr(loop->mr) == 0);
    CHECK(ibv_destroy_cq(loop->cq) == 0);
    CHECK(ibv_dealloc_pd(loop->pd) == 0);
    CHECK(ibv_close_device(loop->context) == 0);
}
