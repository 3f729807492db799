/* Two processes, each with one end of an RC connection. */
#pragma once

#include "common.h"

#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

struct end {
    pid_t child; /* 0 in the child */
    int socket;  /* to the other process */
    struct loop loop;
};

/* Returns once the other process has called it too. */
static inline void meet(const struct end* end) {
    char token = 0;
    CHECK(write(end->socket, &token, 1) == 1 && read(end->socket, &token, 1) == 1);
}

/* Forks. In both processes `loop.qp[0]` then leads to the other. */
static inline void fork_and_connect(struct end* end) {
    int sockets[2];
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) == 0);
    CHECK((end->child = fork()) >= 0);
    end->socket = sockets[end->child == 0];
    close(sockets[end->child != 0]);

    open_loop(&end->loop);
    struct ibv_qp* qp = end->loop.qp[0];
    struct ibv_qp_attr reset = {.qp_state = IBV_QPS_RESET};
    uint32_t peer = 0;
    CHECK(ibv_modify_qp(qp, &reset, IBV_QP_STATE) == 0);
    CHECK(write(end->socket, &qp->qp_num, sizeof peer) == sizeof peer);
    CHECK(read(end->socket, &peer, sizeof peer) == sizeof peer);
    connect_qp(qp, peer);
    meet(end);
}

static inline void post_receive(struct loop* loop) {
    struct ibv_sge target = {(uintptr_t)loop->buffer[1], LOOP_BYTES, loop->mr->lkey};
    struct ibv_recv_wr request = {.sg_list = &target, .num_sge = 1};
    struct ibv_recv_wr* refused = NULL;
    CHECK(ibv_post_recv(loop->qp[0], &request, &refused) == 0);
}

static inline void send_and_complete(struct loop* loop, unsigned char fill) {
    struct ibv_sge source = {(uintptr_t)loop->buffer[0], LOOP_BYTES, loop->mr->lkey};
    struct ibv_send_wr request = {
        .sg_list = &source, .num_sge = 1, .opcode = IBV_WR_SEND, .send_flags = IBV_SEND_SIGNALED};
    struct ibv_send_wr* refused = NULL;
    memset(loop->buffer[0], fill, LOOP_BYTES);
    CHECK(ibv_post_send(loop->qp[0], &request, &refused) == 0);
    CHECK(next_completion(loop->cq).status == IBV_WC_SUCCESS);
}

static inline void complete_receive(struct loop* loop, unsigned char fill) {
    CHECK(next_completion(loop->cq).status == IBV_WC_SUCCESS);
    for (int i = 0; i < LOOP_BYTES; ++i) {
        CHECK(loop->buffer[1][i] == fill);
    }
}

static inline void await_child(const struct end* end) {
    int status = 0;
    CHECK(waitpid(end->child, &status, 0) == end->child && status == 0);
}
