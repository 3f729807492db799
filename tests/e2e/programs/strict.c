/* Goes to each limit that the device advertises, and then one step beyond it.
 * usage: strict queues|features|inline|message|paging|memlock|fill */
#include "common.h"

#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

static struct loop loop;
static struct ibv_device_attr_ex extended;
static const struct ibv_device_attr* const nic = &extended.orig_attr;

#define REFUSED(call, code) CHECK((call) == NULL && errno == (code))

static struct ibv_qp* make_qp(struct ibv_qp_cap* cap) {
    struct ibv_qp_init_attr init = {
        .send_cq = loop.cq, .recv_cq = loop.cq, .cap = *cap, .qp_type = IBV_QPT_RC};
    struct ibv_qp* qp = ibv_create_qp(loop.pd, &init);
    *cap = init.cap;
    return qp;
}

static int post(struct ibv_qp* qp, enum ibv_wr_opcode opcode, unsigned flags, struct ibv_sge sge) {
    struct ibv_send_wr request = {.sg_list = &sge,
                                  .num_sge = 1,
                                  .opcode = opcode,
                                  .send_flags = flags | IBV_SEND_SIGNALED,
                                  .wr.rdma = {(uintptr_t)loop.buffer[1], loop.mr->rkey}};
    struct ibv_send_wr* refused = NULL;
    return ibv_post_send(qp, &request, &refused);
}

static struct ibv_sge bytes(uint32_t length) {
    return (struct ibv_sge){(uintptr_t)loop.buffer[0], length, loop.mr->lkey};
}

static bool connects_with(struct ibv_qp_attr attr) {
    struct ibv_qp* qp = make_qp(&(struct ibv_qp_cap){0});
    CHECK(qp);
    const bool is_up = bring_up(qp, attr);
    CHECK(ibv_destroy_qp(qp) == 0);
    return is_up;
}

static void try_connections(void) {
    struct ibv_port_attr port;
    CHECK(ibv_query_port(loop.context, 1, &port) == 0);
    struct ibv_qp_attr most = connection_to(loop.qp[0]->qp_num);
    most.path_mtu = port.active_mtu;
    most.max_rd_atomic = (uint8_t)nic->max_qp_init_rd_atom;
    most.max_dest_rd_atomic = (uint8_t)nic->max_qp_rd_atom;
    CHECK(connects_with(most));
    struct ibv_qp_attr beyond[] = {most, most, most};
    beyond[0].path_mtu += 1;
    beyond[1].max_rd_atomic += 1;
    beyond[2].max_dest_rd_atomic += 1;
    for (int i = 0; i < 3; ++i) {
        CHECK(!connects_with(beyond[i]));
    }
}

static void try_queues(void) {
    const uint32_t depth = nic->max_qp_wr;
    const uint32_t sges = nic->max_sge;
    struct ibv_qp_cap cap = {depth, depth, sges, sges, 0};
    struct ibv_qp* qp = make_qp(&cap);
    CHECK(qp && cap.max_send_wr == depth && cap.max_recv_wr == depth);
    connect_qp(qp, qp->qp_num);
    struct ibv_recv_wr receive = {0};
    struct ibv_recv_wr* refused = NULL;
    for (uint32_t i = 0; i < depth; ++i) {
        CHECK(ibv_post_recv(qp, &receive, &refused) == 0);
    }
    CHECK(ibv_post_recv(qp, &receive, &refused) == ENOMEM);
    REFUSED(make_qp(&(struct ibv_qp_cap){.max_send_wr = depth + 1}), EINVAL);
    REFUSED(make_qp(&(struct ibv_qp_cap){.max_recv_sge = sges + 1}), EINVAL);

    struct ibv_cq* cq = ibv_create_cq(loop.context, nic->max_cqe, NULL, NULL, 0);
    CHECK(cq && cq->cqe == nic->max_cqe);
    CHECK(ibv_resize_cq(cq, nic->max_cqe + 1) == EINVAL);

    struct ibv_srq_init_attr shared = {.attr = {nic->max_srq_wr, nic->max_srq_sge + 1, 0}};
    REFUSED(ibv_create_srq(loop.pd, &shared), EINVAL);
    shared.attr.max_sge -= 1;
    CHECK(ibv_create_srq(loop.pd, &shared) && (int)shared.attr.max_wr == nic->max_srq_wr);
    try_connections();
}

/* For a NIC that has none of these. */
static void try_features(void) {
    struct ibv_xrcd_init_attr domain = {IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS, -1, 0};
    struct ibv_qp_init_attr_ex atomics = {
        .send_cq = loop.cq,
        .recv_cq = loop.cq,
        .qp_type = IBV_QPT_RC,
        .comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
        .pd = loop.pd,
        .send_ops_flags = IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP};
    struct ibv_cq_init_attr_ex stamped = {.cqe = 1,
                                          .wc_flags = IBV_WC_EX_WITH_COMPLETION_TIMESTAMP};
    REFUSED(ibv_open_xrcd(loop.context, &domain), EOPNOTSUPP);
    REFUSED(ibv_create_qp_ex(loop.context, &atomics), EOPNOTSUPP);
    REFUSED(ibv_create_cq_ex(loop.context, &stamped), EOPNOTSUPP);
    REFUSED(ibv_alloc_mw(loop.pd, IBV_MW_TYPE_1), EOPNOTSUPP);
    REFUSED(ibv_create_srq(loop.pd, &(struct ibv_srq_init_attr){.attr = {1, 1, 0}}), EOPNOTSUPP);
    REFUSED(ibv_reg_mr(loop.pd, loop.buffer, 8, (unsigned)IBV_ACCESS_ON_DEMAND), EOPNOTSUPP);
    REFUSED(ibv_alloc_dm(loop.context, &(struct ibv_alloc_dm_attr){.length = 8}), EOPNOTSUPP);
    CHECK(post(loop.qp[0], IBV_WR_ATOMIC_FETCH_AND_ADD, 0, bytes(8)) == EINVAL);
    transfer(&loop, 1);
}

/* For max_inline_data 40. */
static void try_inline(void) {
    CHECK(post(loop.qp[0], IBV_WR_RDMA_WRITE, IBV_SEND_INLINE, bytes(1)) == EINVAL);
    REFUSED(make_qp(&(struct ibv_qp_cap){.max_inline_data = 41}), EINVAL);
    struct ibv_qp_cap cap = {.max_send_wr = 1, .max_inline_data = 40};
    struct ibv_qp* qp = make_qp(&cap);
    CHECK(qp && cap.max_inline_data == 40);
    connect_qp(qp, qp->qp_num);
    CHECK(post(qp, IBV_WR_RDMA_WRITE, IBV_SEND_INLINE, bytes(41)) == EINVAL);
    CHECK(post(qp, IBV_WR_RDMA_WRITE, IBV_SEND_INLINE, bytes(40)) == 0);
    CHECK(next_completion(loop.cq).status == IBV_WC_SUCCESS);
}

static void try_message(void) {
    struct ibv_port_attr port;
    CHECK(ibv_query_port(loop.context, 1, &port) == 0 && port.max_msg_sz < LOOP_BYTES);
    CHECK(post(loop.qp[0], IBV_WR_RDMA_WRITE, 0, bytes(port.max_msg_sz)) == 0);
    CHECK(next_completion(loop.cq).status == IBV_WC_SUCCESS);
    CHECK(post(loop.qp[0], IBV_WR_RDMA_WRITE, 0, bytes(port.max_msg_sz + 1)) == 0);
    CHECK(next_completion(loop.cq).status == IBV_WC_LOC_LEN_ERR);
}

/* For a NIC that pages on demand for writes only, and not implicitly. */
static void try_paging(void) {
    const unsigned access = IBV_ACCESS_ON_DEMAND | IBV_ACCESS_LOCAL_WRITE;
    REFUSED(ibv_reg_mr(loop.pd, NULL, SIZE_MAX, access), EOPNOTSUPP);
    const struct ibv_mr* mr = ibv_reg_mr(loop.pd, loop.buffer[0], LOOP_BYTES, access);
    CHECK(mr);
    struct ibv_sge paged = {(uintptr_t)loop.buffer[0], 8, mr->lkey};
    struct ibv_recv_wr receive = {.sg_list = &paged, .num_sge = 1};
    struct ibv_recv_wr* refused = NULL;
    CHECK(ibv_post_recv(loop.qp[0], &receive, &refused) == EINVAL);
    CHECK(post(loop.qp[0], IBV_WR_SEND, 0, paged) == EINVAL);
    CHECK(post(loop.qp[0], IBV_WR_RDMA_WRITE, 0, paged) == 0);
    CHECK(next_completion(loop.cq).status == IBV_WC_SUCCESS);
}

static void try_memlock(void) {
    const size_t page = getpagesize();
    char* memory = mmap(NULL, 8 * page, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(memory != MAP_FAILED && ibv_dereg_mr(loop.mr) == 0);
    CHECK(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){4 * page, 4 * page}) == 0);
    REFUSED(ibv_reg_mr(loop.pd, memory + 1, 4 * page, 0), ENOMEM);
    struct ibv_mr* first = ibv_reg_mr(loop.pd, memory, 3 * page, 0);
    CHECK(first);
    REFUSED(ibv_reg_mr(loop.pd, memory, 2 * page, 0), ENOMEM);
    CHECK(ibv_reg_mr(loop.pd, memory, 8 * page, (unsigned)IBV_ACCESS_ON_DEMAND));
    CHECK(ibv_rereg_mr(first, IBV_REREG_MR_CHANGE_TRANSLATION, NULL, memory, page, 0) == 0);
    CHECK(ibv_reg_mr(loop.pd, memory, 3 * page, 0));
    REFUSED(ibv_reg_mr(loop.pd, memory, 1, 0), ENOMEM);
    CHECK(ibv_dereg_mr(first) == 0 && ibv_reg_mr(loop.pd, memory, 1, 0));
}

/* Holds all the QPs that it can get, until its input ends. */
static void fill(void) {
    int count = 2;
    while (make_qp(&(struct ibv_qp_cap){0})) {
        ++count;
    }
    CHECK(errno == ENOMEM);
    printf("got %d\n", count);
    fflush(stdout);
    getchar();
}

int main(int argc, char** argv) {
    static const struct {
        const char* name;
        void (*run)(void);
    } trials[] = {{"queues", try_queues}, {"features", try_features},
                  {"inline", try_inline}, {"message", try_message},
                  {"paging", try_paging}, {"memlock", try_memlock},
                  {"fill", fill}};
    CHECK(argc == 2);
    open_loop(&loop);
    CHECK(ibv_query_device_ex(loop.context, NULL, &extended) == 0);
    for (size_t i = 0; i < sizeof trials / sizeof *trials; ++i) {
        if (strcmp(argv[1], trials[i].name) == 0) {
            trials[i].run();
            return ibv_close_device(loop.context);
        }
    }
    return 2;
}
