/* One RC connection, on which both ends follow a plan and check all that arrives. */
#pragma once

#include "common.h"
#include "mix_plan.h"

#include <stddef.h>

enum { STATUS_WRONG_DATA = 2, MOST_DEPTH = 128, MARGIN = 8 };
static const uint32_t last_message = UINT32_MAX; /* as immediate data */

/* What one end tells the other. */
struct card {
    uint32_t qpn, psn, rkey, noise_rkey;
    uint64_t memory, noise, seed;
};

/* Each area has one slot more than the depth, since a write lands before it takes its receive. */
enum area { INBOX, SCRATCH, LANDING, AREAS };

struct lane {
    int socket;
    uint32_t depth, mtu;
    struct ibv_qp* qp;
    struct ibv_mr *mr, *noise; /* `mr` has the atomics' counter, and then the areas */
    struct card peer;
    struct plan ours, theirs;
    struct step in_flight[MOST_DEPTH];
    uint64_t posted, completed, messages_sent;
    uint64_t receives_posted, received;
    uint64_t bytes_verified;
    bool has_ended, peer_has_ended;
};

static inline size_t slot_offset(const struct lane* lane, enum area area, uint64_t number) {
    const size_t slots = lane->depth + 1;
    const size_t stride = ((size_t)lane->ours.largest + 2 * MARGIN) / MARGIN * MARGIN;
    return sizeof(uint64_t) + (area * slots + number % slots) * stride;
}

static inline unsigned char* slot(const struct lane* lane, enum area area, uint64_t number) {
    return (unsigned char*)lane->mr->addr + slot_offset(lane, area, number);
}

static inline void expect(bool holds, const char* what, uint64_t number) {
    if (!holds) {
        fprintf(stderr, "wrong data: %s, at number %llu\n", what, (unsigned long long)number);
        exit(STATUS_WRONG_DATA);
    }
}

/* Wipes the slot afterwards, so that old data cannot pass for new. */
static inline void verify(struct lane* lane, enum area area, uint64_t number,
                          const struct step* step) {
    static const unsigned char zeros[MARGIN];
    unsigned char* data = slot(lane, area, number);
    const void* wanted = (unsigned char*)lane->noise->addr + step->place;
    expect(memcmp(data, is_atomic(step) ? &step->counter : wanted, step->length) == 0,
           area == INBOX ? "a message" : "a read or an atomic", number);
    expect(memcmp(data + step->length, zeros, MARGIN) == 0, "bytes past the end", number);
    memset(data, 0, step->length);
    lane->bytes_verified += step->length;
}

static inline int post_next_receive(struct lane* lane) {
    struct ibv_sge target = {(uintptr_t)slot(lane, INBOX, lane->receives_posted),
                             lane->ours.largest, lane->mr->lkey};
    struct ibv_recv_wr request = {.wr_id = (uintptr_t)lane, .sg_list = &target, .num_sge = 1};
    struct ibv_recv_wr* refused = NULL;
    const int error = lane->qp->srq ? ibv_post_srq_recv(lane->qp->srq, &request, &refused)
                                    : ibv_post_recv(lane->qp, &request, &refused);
    lane->receives_posted += error == 0;
    return error;
}

static inline void aim(struct lane* lane, const struct step* step, struct ibv_send_wr* request) {
    const struct card* peer = &lane->peer;
    if (is_atomic(step)) {
        const bool adds = step->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;
        request->wr.atomic.remote_addr = peer->memory;
        request->wr.atomic.rkey = peer->rkey;
        request->wr.atomic.compare_add = adds ? step->place : step->counter;
        request->wr.atomic.swap = step->counter + step->place;
    } else if (step->opcode == IBV_WR_RDMA_READ && !step->reads_back) {
        request->wr.rdma.remote_addr = peer->noise + step->place;
        request->wr.rdma.rkey = peer->noise_rkey;
    } else {
        request->wr.rdma.remote_addr =
            peer->memory + (takes_receive(step)
                                ? slot_offset(lane, INBOX, lane->messages_sent)
                                : slot_offset(lane, SCRATCH, lane->posted - step->reads_back));
        request->wr.rdma.rkey = peer->rkey;
    }
}

static inline bool fetches(const struct step* step) {
    return is_atomic(step) || step->opcode == IBV_WR_RDMA_READ;
}

static inline int post_step(struct lane* lane, struct step step, uint32_t immediate) {
    struct ibv_sge local = {(uintptr_t)lane->noise->addr + step.place, step.length,
                            lane->noise->lkey};
    if (fetches(&step)) {
        local.addr = (uintptr_t)slot(lane, LANDING, lane->posted);
        local.lkey = lane->mr->lkey;
    }
    struct ibv_send_wr request = {.wr_id = (uintptr_t)lane | 1,
                                  .sg_list = &local,
                                  .num_sge = step.length > 0,
                                  .opcode = step.opcode,
                                  .send_flags = IBV_SEND_SIGNALED,
                                  .imm_data = immediate};
    struct ibv_send_wr* refused = NULL;
    aim(lane, &step, &request);
    const int error = ibv_post_send(lane->qp, &request, &refused);
    if (error == 0) {
        lane->in_flight[lane->posted++ % lane->depth] = step;
        lane->messages_sent += takes_receive(&step);
    }
    return error;
}

/* Posts the plan's next step, or the last message. */
static inline int post_next_step(struct lane* lane, bool is_last) {
    lane->has_ended = is_last;
    return is_last
               ? post_step(lane, (struct step){.opcode = IBV_WR_SEND_WITH_IMM}, last_message)
               : post_step(lane, next_step(&lane->ours, lane->mtu), (uint32_t)lane->messages_sent);
}

static inline bool has_finished(const struct lane* lane) {
    return lane->has_ended && lane->peer_has_ended && lane->completed == lane->posted;
}

static inline void check_message(struct lane* lane, const struct ibv_wc* completion) {
    const uint64_t number = lane->received - 1;
    expect(!lane->peer_has_ended, "a message after the last", number);
    if (completion->imm_data == last_message) {
        lane->peer_has_ended = true;
        expect(completion->byte_len == 0, "the last message's length", number);
        return;
    }
    struct step step;
    do {
        step = next_step(&lane->theirs, lane->mtu);
    } while (!takes_receive(&step));
    expect(completion->imm_data == (uint32_t)number, "the order of messages", number);
    expect(completion->byte_len == step.length, "a message's length", number);
    verify(lane, INBOX, number, &step);
}

/* Checks a completion that succeeded, and only counts one that did not. Returns its lane. */
static inline struct lane* take_completion(const struct ibv_wc* completion) {
    struct lane* lane = (struct lane*)(uintptr_t)(completion->wr_id & ~(uint64_t)1);
    const bool succeeded = completion->status == IBV_WC_SUCCESS;
    if (completion->wr_id & 1) {
        const uint64_t number = lane->completed++;
        const struct step* step = &lane->in_flight[number % lane->depth];
        expect(number < lane->posted, "a completion too many", number);
        if (succeeded && fetches(step)) {
            verify(lane, LANDING, number, step);
        }
    } else {
        ++lane->received;
        if (succeeded) {
            check_message(lane, completion);
        }
    }
    return lane;
}
