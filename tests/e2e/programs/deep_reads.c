/* Posts several reads before it polls, and prints the first bad status.
 * usage: deep_reads chained|singly MAX_RD_ATOMIC MAX_DEST_RD_ATOMIC */
#include "common.h"

enum { READS = 8 };

static struct loop loop;
static char memory[64];

static enum ibv_wc_status read_all(const struct ibv_mr* mr, bool is_chained) {
    struct ibv_sge target = {(uintptr_t)memory, sizeof memory, mr->lkey};
    struct ibv_send_wr reads[READS];
    struct ibv_send_wr* refused = NULL;
    for (int i = 0; i < READS; ++i) {
        reads[i] = (struct ibv_send_wr){.next = is_chained && i + 1 < READS ? &reads[i + 1] : NULL,
                                        .sg_list = &target,
                                        .num_sge = 1,
                                        .opcode = IBV_WR_RDMA_READ,
                                        .send_flags = IBV_SEND_SIGNALED,
                                        .wr.rdma = {(uintptr_t)memory, mr->rkey}};
    }
    for (int i = 0; i < (is_chained ? 1 : READS); ++i) {
        CHECK(ibv_post_send(loop.qp[0], &reads[i], &refused) == 0);
    }
    enum ibv_wc_status first = IBV_WC_SUCCESS;
    for (int i = 0; i < READS; ++i) {
        const enum ibv_wc_status status = next_completion(loop.cq).status;
        first = first == IBV_WC_SUCCESS ? status : first;
    }
    return first;
}

int main(int argc, char** argv) {
    CHECK(argc == 4);
    open_loop(&loop);
    struct ibv_mr* mr =
        ibv_reg_mr(loop.pd, memory, sizeof memory, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ);
    CHECK(mr);
    for (int i = 0; i < 2; ++i) {
        struct ibv_qp_attr attr = connection_to(loop.qp[1 - i]->qp_num);
        attr.max_rd_atomic = (uint8_t)strtol(argv[2], NULL, 10);
        attr.max_dest_rd_atomic = (uint8_t)strtol(argv[3], NULL, 10);
        CHECK(enter_state(loop.qp[i], IBV_QPS_RESET, attr, 0) && bring_up(loop.qp[i], attr));
    }
    puts(ibv_wc_status_str(read_all(mr, strcmp(argv[1], "chained") == 0)));
    CHECK(ibv_dereg_mr(mr) == 0);
    close_loop(&loop);
    return 0;
}
