/* A CQ and a region for any number of QPs, and messages that carry a number. */
#pragma once

#include "common.h"

struct station {
    struct ibv_context* context;
    struct ibv_pd* pd;
    struct ibv_cq* cq;
    struct ibv_mr* mr;
    unsigned char* memory;
};

static inline struct station open_station(size_t bytes, int completions) {
    struct station station = {.context = open_device()};
    CHECK(station.pd = ibv_alloc_pd(station.context));
    CHECK(station.cq = ibv_create_cq(station.context, completions, NULL, NULL, 0));
    CHECK(station.memory = calloc(1, bytes));
    CHECK(station.mr = ibv_reg_mr(station.pd, station.memory, bytes,
                                  IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE));
    return station;
}

static inline struct ibv_qp* add_qp(const struct station* station, enum ibv_qp_type type,
                                    uint32_t depth) {
    struct ibv_qp_init_attr init = {.send_cq = station->cq,
                                    .recv_cq = station->cq,
                                    .cap = {depth, depth, 1, 1, 0},
                                    .qp_type = type,
                                    .sq_sig_all = 1};
    struct ibv_qp* qp = ibv_create_qp(station->pd, &init);
    CHECK(qp);
    return qp;
}

/* A connection that gives up on a silent peer almost as soon as one can. */
static inline struct ibv_qp_attr impatient_connection_to(uint32_t peer) {
    struct ibv_qp_attr attr = connection_to(peer);
    attr.timeout = 1;
    attr.retry_cnt = 1;
    return attr;
}

static inline struct ibv_sge part_of(const struct station* station, size_t offset, uint32_t bytes) {
    return (struct ibv_sge){(uintptr_t)station->memory + offset, bytes, station->mr->lkey};
}

/* The completion's `wr_id` is the target's address. */
static inline void receive_into(struct ibv_qp* qp, struct ibv_sge target) {
    struct ibv_recv_wr request = {.wr_id = target.addr, .sg_list = &target, .num_sge = 1};
    struct ibv_recv_wr* refused = NULL;
    CHECK(ibv_post_recv(qp, &request, &refused) == 0);
}

static inline struct ibv_send_wr message(uint32_t number) {
    return (struct ibv_send_wr){.opcode = IBV_WR_SEND_WITH_IMM, .imm_data = number};
}

static inline void post_from(struct ibv_qp* qp, struct ibv_sge source, struct ibv_send_wr request) {
    struct ibv_send_wr* refused = NULL;
    request.sg_list = &source;
    request.num_sge = 1;
    CHECK(ibv_post_send(qp, &request, &refused) == 0);
}

static inline void require_success(const struct ibv_wc* completion) {
    if (completion->status != IBV_WC_SUCCESS) {
        fprintf(stderr, "QP %u: %s\n", completion->qp_num, ibv_wc_status_str(completion->status));
        exit(1);
    }
}

static inline struct ibv_wc next_success(struct ibv_cq* cq) {
    const struct ibv_wc completion = next_completion(cq);
    require_success(&completion);
    return completion;
}
