/* Processes that share the XRC domain of a file. The parent sends, and has its children act. */
#pragma once

#include "common.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    MEMBER_BYTES = 256 * 1024,
    MEMBER_RECEIVES = 256,
    EVERY_RIGHT = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC,
};

/* In memory that all the processes share, so the parent sees what lands. The pointers are the
 * member's own. */
struct member {
    pid_t pid;
    int socket;
    struct ibv_context* context;
    struct ibv_xrcd* xrcd;
    struct ibv_pd* pd;
    struct ibv_cq* cq;
    struct ibv_srq* srq;
    struct ibv_qp* target;
    uint32_t srqn;
    uint32_t key;
    struct ibv_wc received;
    uint64_t words[MEMBER_BYTES / 8];
};

typedef uint32_t action(struct member* self, uint32_t argument);

struct order {
    action* run;
    uint32_t argument;
};

static inline struct ibv_xrcd* open_domain(struct ibv_context* context, const char* file,
                                           int flags) {
    struct ibv_xrcd_init_attr init = {
        .comp_mask = IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS,
        .fd = open(file, O_RDONLY | O_CREAT, 0600),
        .oflags = flags};
    CHECK(init.fd >= 0);
    struct ibv_xrcd* xrcd = ibv_open_xrcd(context, &init);
    const int error = errno;
    close(init.fd);
    errno = error;
    return xrcd;
}

static inline struct member* new_member(void) {
    struct member* member =
        mmap(NULL, sizeof *member, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(member != MAP_FAILED);
    return member;
}

/* Gives this process an SRQ in the file's domain, with a PD and a CQ of its own. */
static inline void join(struct member* self, const char* file) {
    self->context = open_device();
    CHECK(self->xrcd = open_domain(self->context, file, O_CREAT));
    CHECK(self->pd = ibv_alloc_pd(self->context));
    CHECK(self->cq = ibv_create_cq(self->context, 2 * MEMBER_RECEIVES, NULL, NULL, 0));
    struct ibv_mr* mr =
        ibv_reg_mr(self->pd, self->words, MEMBER_BYTES, IBV_ACCESS_LOCAL_WRITE | EVERY_RIGHT);
    CHECK(mr && mr->lkey == mr->rkey);
    self->key = mr->rkey;
    struct ibv_srq_init_attr_ex init = {.attr = {.max_wr = MEMBER_RECEIVES, .max_sge = 1},
                                        .comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD |
                                                     IBV_SRQ_INIT_ATTR_XRCD | IBV_SRQ_INIT_ATTR_CQ,
                                        .srq_type = IBV_SRQT_XRC,
                                        .pd = self->pd,
                                        .xrcd = self->xrcd,
                                        .cq = self->cq};
    CHECK(self->srq = ibv_create_srq_ex(self->context, &init));
    CHECK(ibv_get_srq_num(self->srq, &self->srqn) == 0);
}

/* Has the member's process run `run`, and returns what that returns. */
static inline uint32_t ask(const struct member* member, action* run, uint32_t argument) {
    const struct order order = {run, argument};
    uint32_t result = 0;
    CHECK(write(member->socket, &order, sizeof order) == sizeof order);
    CHECK(read(member->socket, &result, sizeof result) == sizeof result);
    return result;
}

/* Forks a member of the file's domain, which follows orders until the parent ends. */
static inline struct member* start_member(const char* file) {
    struct member* member = new_member();
    int sockets[2];
    uint32_t result = 0;
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) == 0);
    const pid_t pid = fork();
    CHECK(pid >= 0);
    close(sockets[pid != 0]);
    if (pid == 0) {
        join(member, file);
        for (struct order order; write(sockets[1], &result, sizeof result) == sizeof result &&
                                 read(sockets[1], &order, sizeof order) == sizeof order;) {
            result = order.run(member, order.argument);
        }
        _exit(0);
    }
    member->pid = pid;
    member->socket = sockets[0];
    CHECK(read(member->socket, &result, sizeof result) == sizeof result);
    return member;
}

static inline void kill_member(const struct member* member) {
    CHECK(kill(member->pid, SIGKILL) == 0 && waitpid(member->pid, NULL, 0) == member->pid);
}

/* The actions. Those that can be refused return the errno value. */

static inline uint32_t make_target(struct member* self, uint32_t unused) {
    (void)unused;
    struct ibv_qp_init_attr_ex init = {
        .qp_type = IBV_QPT_XRC_RECV, .comp_mask = IBV_QP_INIT_ATTR_XRCD, .xrcd = self->xrcd};
    CHECK(self->target = ibv_create_qp_ex(self->context, &init));
    return self->target->qp_num;
}

static inline uint32_t open_target(struct member* self, uint32_t number) {
    struct ibv_qp_open_attr wanted = {
        .comp_mask = IBV_QP_OPEN_ATTR_NUM | IBV_QP_OPEN_ATTR_XRCD | IBV_QP_OPEN_ATTR_TYPE,
        .qp_num = number,
        .xrcd = self->xrcd,
        .qp_type = IBV_QPT_XRC_RECV};
    self->target = ibv_open_qp(self->context, &wanted);
    CHECK(!self->target || self->target->qp_num == number);
    return self->target ? 0 : (uint32_t)errno;
}

static inline uint32_t close_target(struct member* self, uint32_t unused) {
    (void)unused;
    return (uint32_t)ibv_destroy_qp(self->target);
}

static inline uint32_t connect_target(struct member* self, uint32_t peer) {
    struct ibv_qp_attr attr = {.qp_access_flags = EVERY_RIGHT};
    connect_qp(self->target, peer);
    return (uint32_t)ibv_modify_qp(self->target, &attr, IBV_QP_ACCESS_FLAGS);
}

static inline uint32_t move_target(struct member* self, uint32_t state) {
    struct ibv_qp_attr attr = {.qp_state = (enum ibv_qp_state)state};
    return (uint32_t)ibv_modify_qp(self->target, &attr, IBV_QP_STATE);
}

static inline struct ibv_qp_attr query_target(struct member* self) {
    struct ibv_qp_attr attr;
    struct ibv_qp_init_attr init;
    CHECK(ibv_query_qp(self->target, &attr, IBV_QP_STATE | IBV_QP_RQ_PSN, &init) == 0);
    return attr;
}

static inline uint32_t target_state(struct member* self, uint32_t unused) {
    (void)unused;
    return query_target(self).qp_state;
}

static inline uint32_t target_event(struct member* self, uint32_t unused) {
    (void)unused;
    struct ibv_async_event event;
    CHECK(ibv_get_async_event(self->context, &event) == 0 && event.element.qp == self->target);
    ibv_ack_async_event(&event);
    return event.event_type;
}

static inline uint32_t post_receives(struct member* self, uint32_t count) {
    struct ibv_sge buffer = {(uintptr_t)self->words, MEMBER_BYTES, self->key};
    struct ibv_recv_wr request = {.sg_list = &buffer, .num_sge = 1};
    struct ibv_recv_wr* refused = NULL;
    while (count-- > 0) {
        CHECK(ibv_post_srq_recv(self->srq, &request, &refused) == 0);
    }
    return 0;
}

/* Returns the immediate data. */
static inline uint32_t take_receive(struct member* self, uint32_t bytes) {
    self->received = next_completion(self->cq);
    CHECK(self->received.status == IBV_WC_SUCCESS && self->received.byte_len == bytes);
    return self->received.imm_data;
}

static inline uint32_t has_completion(struct member* self, uint32_t unused) {
    (void)unused;
    return (uint32_t)ibv_poll_cq(self->cq, 1, &self->received);
}
