/* A thread with a CQ of its own, which keeps checked traffic going until it is told to stop. */
#pragma once

#include "mix_lane.h"
#include "station.h"

#include <stdatomic.h>

enum { DEPTH = 4, LARGEST = 6000, MTU = 1024, STRAY_COMPLETIONS = 2 };
enum { TO_SELF, FROM_SELF, TO_THREAD, TO_PROCESS, LANES };

struct worker {
    struct ibv_pd* pd;
    struct ibv_mr* noise;
    bool sleeps, has_srq;
    struct ibv_comp_channel* channel;
    struct ibv_cq* cq;
    struct lane lanes[LANES];

    atomic_uint completions[LANES];
    atomic_uint strays; /* completions with a `wr_id` of 0, of a QP that is not the worker's */
    atomic_bool must_stop;
};

static inline void make_cq(struct worker* worker) {
    struct ibv_context* context = worker->pd->context;
    CHECK(!worker->sleeps || (worker->channel = ibv_create_comp_channel(context)));
    CHECK(worker->cq = ibv_create_cq(context, 2 * DEPTH * LANES + STRAY_COMPLETIONS, NULL,
                                     worker->channel, 0));
}

static inline struct card open_lane(struct worker* worker, int index, uint64_t seed) {
    struct lane* lane = &worker->lanes[index];
    *lane = (struct lane){.depth = DEPTH,
                          .mtu = MTU,
                          .noise = worker->noise,
                          .ours = make_plan(seed, ANY_SIZE, LARGEST)};
    const size_t size = slot_offset(lane, AREAS, 0);
    void* memory = calloc(1, size);
    CHECK(memory && (lane->mr = ibv_reg_mr(worker->pd, memory, size,
                                           IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE |
                                               IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC)));
    struct ibv_qp_init_attr init = {.send_cq = worker->cq,
                                    .recv_cq = worker->cq,
                                    .cap = {DEPTH, DEPTH, 1, 1, 0},
                                    .qp_type = IBV_QPT_RC};
    struct ibv_srq_init_attr shared = {.attr = {.max_wr = DEPTH, .max_sge = 1}};
    CHECK(!worker->has_srq || (init.srq = ibv_create_srq(worker->pd, &shared)));
    CHECK(lane->qp = ibv_create_qp(worker->pd, &init));
    return (struct card){.qpn = lane->qp->qp_num,
                         .rkey = lane->mr->rkey,
                         .noise_rkey = lane->noise->rkey,
                         .memory = (uintptr_t)memory,
                         .noise = (uintptr_t)lane->noise->addr,
                         .seed = seed};
}

static inline void connect_lane(struct lane* lane, struct card peer) {
    struct ibv_qp_attr attr = connection_to(peer.qpn);
    attr.qp_access_flags |= IBV_ACCESS_REMOTE_ATOMIC;
    lane->peer = peer;
    lane->theirs = make_plan(peer.seed, ANY_SIZE, LARGEST);
    CHECK(bring_up(lane->qp, attr));
}

static inline struct ibv_wc await_completion(const struct worker* worker) {
    struct ibv_wc completion;
    while (ibv_poll_cq(worker->cq, 1, &completion) == 0) {
        if (worker->sleeps) {
            struct ibv_cq* source = NULL;
            void* unused = NULL;
            CHECK(ibv_req_notify_cq(worker->cq, 0) == 0);
            if (ibv_poll_cq(worker->cq, 1, &completion) != 0) {
                break;
            }
            CHECK(ibv_get_cq_event(worker->channel, &source, &unused) == 0 && source == worker->cq);
            ibv_ack_cq_events(source, 1);
        }
    }
    require_success(&completion);
    return completion;
}

/* Fills the queues. False once all lanes have finished. */
static inline bool top_up(struct worker* worker) {
    bool is_busy = false;
    for (struct lane* lane = worker->lanes; lane < worker->lanes + LANES; ++lane) {
        while (lane->receives_posted - lane->received < DEPTH) {
            CHECK(post_next_receive(lane) == 0);
        }
        while (!lane->has_ended && lane->posted - lane->completed < DEPTH) {
            CHECK(post_next_step(lane, worker->must_stop) == 0);
        }
        is_busy |= !has_finished(lane);
    }
    return is_busy;
}

/* The counts are relaxed, or they would order the threads and hide races from TSan. */
static inline void carry_traffic(struct worker* worker) {
    while (top_up(worker)) {
        const struct ibv_wc completion = await_completion(worker);
        atomic_uint* count =
            completion.wr_id == 0
                ? &worker->strays
                : &worker->completions[take_completion(&completion) - worker->lanes];
        atomic_fetch_add_explicit(count, 1, memory_order_relaxed);
    }
}

static inline void close_worker(const struct worker* worker) {
    for (const struct lane* lane = worker->lanes; lane < worker->lanes + LANES; ++lane) {
        struct ibv_srq* srq = lane->qp->srq;
        void* memory = lane->mr->addr;
        CHECK(lane->bytes_verified > 0);
        CHECK(ibv_destroy_qp(lane->qp) == 0 && (!srq || ibv_destroy_srq(srq) == 0));
        CHECK(ibv_dereg_mr(lane->mr) == 0);
        free(memory);
    }
    CHECK(ibv_destroy_cq(worker->cq) == 0);
    CHECK(!worker->channel || ibv_destroy_comp_channel(worker->channel) == 0);
}
