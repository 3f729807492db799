/* usage: mistakes NAME. Each function is a small program with one classic mistake. */
#include "common.h"

#include <pthread.h>
#include <sys/mman.h>

static struct loop loop;

static int try_post(enum ibv_wr_opcode opcode, struct ibv_sge data, unsigned flags, uint32_t rkey) {
    struct ibv_send_wr request = {
        .wr_id = 1,
        .sg_list = &data,
        .num_sge = 1,
        .opcode = opcode,
        .send_flags = flags,
        .wr.rdma = {(uintptr_t)loop.buffer[1], rkey},
    };
    struct ibv_send_wr* refused = NULL;
    return ibv_post_send(loop.qp[0], &request, &refused);
}

static struct ibv_sge own_buffer(void) {
    return (struct ibv_sge){(uintptr_t)loop.buffer[0], LOOP_BYTES, loop.mr->lkey};
}

static void post_receive(struct ibv_sge target) {
    struct ibv_recv_wr request = {.wr_id = 2, .sg_list = &target, .num_sge = 1};
    struct ibv_recv_wr* refused = NULL;
    CHECK(ibv_post_recv(loop.qp[1], &request, &refused) == 0);
}

static void fail_to(enum ibv_wr_opcode opcode, uint32_t rkey) {
    CHECK(try_post(opcode, own_buffer(), IBV_SEND_SIGNALED, rkey) == 0);
    CHECK(next_completion(loop.cq).status != IBV_WC_SUCCESS);
}

static void reset(struct ibv_qp* qp) {
    struct ibv_qp_attr attr = {.qp_state = IBV_QPS_RESET};
    CHECK(ibv_modify_qp(qp, &attr, IBV_QP_STATE) == 0);
}

/* The first QP's attributes, made to give up soon. */
static struct ibv_qp_attr impatient(void) {
    struct ibv_qp_attr attr = connection_to(loop.qp[1]->qp_num);
    attr.timeout = 14;
    attr.retry_cnt = 2;
    attr.rnr_retry = 0;
    return attr;
}

static void reconnect(struct ibv_qp_attr attr) {
    reset(loop.qp[0]);
    CHECK(bring_up(loop.qp[0], attr));
}

static void missing_attribute(void) {
    struct ibv_qp_attr attr = {.qp_state = IBV_QPS_INIT, .port_num = 1};
    reset(loop.qp[0]);
    CHECK(ibv_modify_qp(loop.qp[0], &attr, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT) != 0);
}

static void wrong_key(void) {
    fail_to(IBV_WR_RDMA_WRITE, loop.mr->rkey + 1);
}

static void missing_right(void) {
    fail_to(IBV_WR_RDMA_READ, loop.mr->rkey);
}

static void beyond_region(void) {
    struct ibv_mr* mr =
        ibv_reg_mr(loop.pd, loop.buffer[1], 100, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE);
    fail_to(IBV_WR_RDMA_WRITE, mr->rkey);
    CHECK(ibv_dereg_mr(mr) == 0);
}

static void no_such_peer(void) {
    struct ibv_qp_attr attr = impatient();
    attr.dest_qp_num += 100;
    reconnect(attr);
    fail_to(IBV_WR_RDMA_WRITE, loop.mr->rkey);
}

static void peer_not_ready(void) {
    reconnect(impatient());
    reset(loop.qp[1]);
    fail_to(IBV_WR_RDMA_WRITE, loop.mr->rkey);
}

static void different_psns(void) {
    struct ibv_qp_attr attr = impatient();
    attr.sq_psn = 0x1000;
    reconnect(attr);
    fail_to(IBV_WR_RDMA_WRITE, loop.mr->rkey);
}

static void different_mtus(void) {
    struct ibv_qp_attr attr = impatient();
    attr.path_mtu = IBV_MTU_2048;
    reconnect(attr);
    fail_to(IBV_WR_RDMA_WRITE, loop.mr->rkey);
}

static void no_receive(void) {
    reconnect(impatient());
    fail_to(IBV_WR_SEND, 0);
}

static void short_receive(void) {
    post_receive((struct ibv_sge){(uintptr_t)loop.buffer[1], 16, loop.mr->lkey});
    fail_to(IBV_WR_SEND, 0);
}

static void missing_feature(void) {
    struct ibv_flow_attr flow = {.size = sizeof flow, .port = 1};
    struct ibv_modify_cq_attr moderation = {.attr_mask = IBV_CQ_ATTR_MODERATE};
    CHECK(!ibv_create_flow(loop.qp[0], &flow) && errno == EOPNOTSUPP);
    CHECK(ibv_modify_cq(loop.cq, &moderation) == EOPNOTSUPP);
    CHECK(!ibv_import_pd(loop.context, 1) && errno == EOPNOTSUPP);
}

static void no_such_gid(void) {
    union ibv_gid gid;
    CHECK(ibv_query_gid(loop.context, 1, -1, &gid) != 0);
    CHECK(ibv_query_gid(loop.context, 0, 0, &gid) != 0);
}

/* Hardware lets the rest pass, at least for a while. */

static void leak_at_close(void) {
    CHECK(ibv_alloc_pd(loop.context));
}

static void leak_at_exit(void) {
    CHECK(ibv_create_cq(open_device(), 1, NULL, NULL, 0));
}

static void leak_everything(void) {
    exit(0);
}

static void* make_and_free(void* unused) {
    while (ibv_dealloc_pd(ibv_alloc_pd(loop.context)) == 0) {
    }
    return unused;
}

static void exit_beside_a_thread(void) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, make_and_free, NULL) == 0);
    transfer(&loop, 1);
    exit(0);
}

static void changed_buffer(void) {
    CHECK(try_post(IBV_WR_RDMA_WRITE, own_buffer(), IBV_SEND_SIGNALED, loop.mr->rkey) == 0);
    loop.buffer[0][100] = 1;
    next_completion(loop.cq);
}

static void changed_buffer_often(void) {
    for (volatile int i = 0; i < 25; ++i) {
        CHECK(try_post(IBV_WR_RDMA_WRITE, own_buffer(), IBV_SEND_SIGNALED, loop.mr->rkey) == 0);
        ++loop.buffer[0][100];
        next_completion(loop.cq);
    }
}

static void early_deregistration(void) {
    struct ibv_mr* mr = ibv_reg_mr(loop.pd, loop.buffer[1], 64, IBV_ACCESS_LOCAL_WRITE);
    post_receive((struct ibv_sge){(uintptr_t)mr->addr, 64, mr->lkey});
    CHECK(ibv_dereg_mr(mr) == 0);
}

static void early_unmapping(void) {
    void* page = mmap(NULL, LOOP_BYTES, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    struct ibv_mr* mr = ibv_reg_mr(loop.pd, page, LOOP_BYTES, 0);
    const struct ibv_sge data = {(uintptr_t)page, 64, mr->lkey};
    CHECK(try_post(IBV_WR_RDMA_WRITE, data, IBV_SEND_SIGNALED, loop.mr->rkey) == 0);
    munmap(page, LOOP_BYTES);
    next_completion(loop.cq);
    CHECK(ibv_dereg_mr(mr) == 0);
}

static void unacknowledged_event(void) {
    struct ibv_async_event event;
    wrong_key();
    CHECK(ibv_get_async_event(loop.context, &event) == 0);
}

static void never_signalled(void) {
    while (try_post(IBV_WR_RDMA_WRITE, own_buffer(), 0, loop.mr->rkey) == 0) {
    }
}

static void small_cq(void) {
    struct ibv_qp_init_attr init = {
        .send_cq = loop.cq, .recv_cq = loop.cq, .cap.max_recv_wr = 500, .qp_type = IBV_QPT_RC};
    CHECK(ibv_destroy_qp(ibv_create_qp(loop.pd, &init)) == 0);
}

/* No mistakes, these. */

static void probes(void) {
    struct ibv_ece ece;
    union ibv_gid gid;
    CHECK(ibv_query_ece(loop.qp[0], &ece) == EOPNOTSUPP);
    CHECK(ibv_get_pkey_index(loop.context, 1, 0x1234) < 0);
    for (int index = 0; ibv_query_gid(loop.context, 1, index, &gid) == 0; ++index) {
    }
}

/* A message on a second connection says that the write has arrived. */
static void answer_on_another_qp(void) {
    static struct loop side;
    open_loop(&side);
    struct ibv_recv_wr receive = {0}, *no_receive = NULL;
    struct ibv_send_wr answer = {.opcode = IBV_WR_SEND}, *no_answer = NULL;
    CHECK(ibv_post_recv(side.qp[0], &receive, &no_receive) == 0);
    CHECK(try_post(IBV_WR_RDMA_WRITE, own_buffer(), IBV_SEND_SIGNALED, loop.mr->rkey) == 0);
    CHECK(ibv_post_send(side.qp[1], &answer, &no_answer) == 0);
    CHECK(next_completion(side.cq).opcode == IBV_WC_RECV);
    loop.buffer[0][100] = 1;
    next_completion(loop.cq);
    close_loop(&side);
}

/* The same with a write, which has no completion at its target. */
static void answer_by_write(void) {
    static struct loop side;
    open_loop(&side);
    CHECK(try_post(IBV_WR_RDMA_WRITE, own_buffer(), IBV_SEND_SIGNALED, loop.mr->rkey) == 0);
    transfer(&side, 1);
    loop.buffer[0][100] = 1;
    next_completion(loop.cq);
    close_loop(&side);
}

/* The QP orders a write and a read of one buffer, so the read's answer may change that. */
static void write_and_read(bool is_read_first) {
    static unsigned char far[64] = {1};
    struct ibv_mr* mr = ibv_reg_mr(loop.pd, far, sizeof far, IBV_ACCESS_REMOTE_READ);
    struct ibv_sge data = {(uintptr_t)loop.buffer[0], sizeof far, loop.mr->lkey};
    struct ibv_send_wr read = {.sg_list = &data,
                               .num_sge = 1,
                               .opcode = IBV_WR_RDMA_READ,
                               .send_flags = is_read_first ? 0 : IBV_SEND_SIGNALED,
                               .wr.rdma = {(uintptr_t)far, mr->rkey}};
    struct ibv_send_wr write = {
        .sg_list = &data,
        .num_sge = 1,
        .opcode = IBV_WR_RDMA_WRITE,
        .send_flags = IBV_SEND_SIGNALED | (is_read_first ? IBV_SEND_FENCE : 0),
        .wr.rdma = {(uintptr_t)loop.buffer[1], loop.mr->rkey}};
    struct ibv_send_wr* first = is_read_first ? &read : &write;
    struct ibv_send_wr* refused = NULL;
    first->next = is_read_first ? &write : &read;
    CHECK(ibv_post_send(loop.qp[0], first, &refused) == 0);
    for (int left = is_read_first ? 1 : 2; left > 0; --left) {
        CHECK(next_completion(loop.cq).status == IBV_WC_SUCCESS);
    }
    CHECK(ibv_dereg_mr(mr) == 0);
}

static void fenced_write_of_a_read(void) {
    write_and_read(true);
}

static void read_over_a_write(void) {
    write_and_read(false);
}

/* Its pages stay pinned until the QP and then the region are gone. */
static void unmapped_receive(void) {
    struct ibv_qp_attr attr = {.qp_state = IBV_QPS_INIT, .port_num = 1};
    struct ibv_qp_init_attr init = {
        .send_cq = loop.cq, .recv_cq = loop.cq, .cap = {1, 1, 1, 1}, .qp_type = IBV_QPT_UD};
    struct ibv_qp* qp = ibv_create_qp(loop.pd, &init);
    CHECK(enter_state(qp, IBV_QPS_INIT, attr, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY));
    void* page = mmap(NULL, LOOP_BYTES, PROT_WRITE | PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    struct ibv_mr* mr = ibv_reg_mr(loop.pd, page, LOOP_BYTES, IBV_ACCESS_LOCAL_WRITE);
    struct ibv_sge target = {(uintptr_t)page, 64, mr->lkey};
    struct ibv_recv_wr request = {.sg_list = &target, .num_sge = 1}, *refused = NULL;
    CHECK(ibv_post_recv(qp, &request, &refused) == 0);
    munmap(page, LOOP_BYTES);
    CHECK(ibv_destroy_qp(qp) == 0 && ibv_dereg_mr(mr) == 0);
}

static void none(void) {
    transfer(&loop, 1);
    transfer(&loop, 2);
}

int main(int argc, char** argv) {
#define MISTAKE(name) {#name, name}
    static const struct {
        const char* name;
        void (*make)(void);
    } mistakes[] = {
        MISTAKE(missing_attribute),    MISTAKE(wrong_key),        MISTAKE(missing_right),
        MISTAKE(beyond_region),        MISTAKE(no_such_peer),     MISTAKE(peer_not_ready),
        MISTAKE(different_psns),       MISTAKE(different_mtus),   MISTAKE(no_receive),
        MISTAKE(short_receive),        MISTAKE(missing_feature),  MISTAKE(no_such_gid),
        MISTAKE(leak_at_close),        MISTAKE(leak_at_exit),     MISTAKE(leak_everything),
        MISTAKE(exit_beside_a_thread), MISTAKE(changed_buffer),   MISTAKE(changed_buffer_often),
        MISTAKE(early_deregistration), MISTAKE(early_unmapping),  MISTAKE(unacknowledged_event),
        MISTAKE(never_signalled),      MISTAKE(small_cq),         MISTAKE(probes),
        MISTAKE(answer_on_another_qp), MISTAKE(answer_by_write),  MISTAKE(fenced_write_of_a_read),
        MISTAKE(read_over_a_write),    MISTAKE(unmapped_receive), MISTAKE(none),
    };
    for (size_t i = 0; argc == 2 && i < sizeof mistakes / sizeof *mistakes; ++i) {
        if (strcmp(argv[1], mistakes[i].name) == 0) {
            open_loop(&loop);
            mistakes[i].make();
            close_loop(&loop);
            return 0;
        }
    }
    return 2;
}
