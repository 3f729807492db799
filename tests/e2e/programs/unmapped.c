/* Regions whose memory is unmapped or protected while they are registered. Each access to it must
 * end in an error completion, and none in a signal. */
#include "common.h"

#include <sys/mman.h>

enum side { LOCAL, REMOTE };
enum { UNMAPPED = -1 };

static enum ibv_wc_status outcome(enum ibv_wr_opcode opcode, enum side side, int protection) {
    static struct loop loop;
    const int rights = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ;
    char* pages[2];
    struct ibv_mr* mrs[2];
    open_loop(&loop);
    for (int i = 0; i < 2; ++i) {
        pages[i] =
            mmap(NULL, LOOP_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        CHECK(mrs[i] = ibv_reg_mr(loop.pd, pages[i], LOOP_BYTES, rights));
    }
    CHECK((protection == UNMAPPED ? munmap(pages[side], LOOP_BYTES)
                                  : mprotect(pages[side], LOOP_BYTES, protection)) == 0);

    struct ibv_sge local = {(uintptr_t)pages[LOCAL], LOOP_BYTES, mrs[LOCAL]->lkey};
    struct ibv_send_wr request = {.sg_list = &local,
                                  .num_sge = 1,
                                  .opcode = opcode,
                                  .send_flags = IBV_SEND_SIGNALED,
                                  .wr.rdma = {(uintptr_t)pages[REMOTE], mrs[REMOTE]->rkey}};
    struct ibv_send_wr* refused = NULL;
    CHECK(ibv_post_send(loop.qp[0], &request, &refused) == 0);
    const enum ibv_wc_status status = next_completion(loop.cq).status;
    CHECK(ibv_dereg_mr(mrs[LOCAL]) == 0 && ibv_dereg_mr(mrs[REMOTE]) == 0);
    close_loop(&loop);
    return status;
}

static bool is_remote_error(enum ibv_wc_status status) {
    return status == IBV_WC_REM_ACCESS_ERR || status == IBV_WC_REM_OP_ERR;
}

int main(void) {
    open_device(); /* so that the engine stays between the cases */
    const int losses[] = {UNMAPPED, PROT_NONE};
    for (int i = 0; i < 2; ++i) {
        CHECK(outcome(IBV_WR_RDMA_WRITE, LOCAL, losses[i]) == IBV_WC_LOC_PROT_ERR);
        CHECK(outcome(IBV_WR_RDMA_READ, LOCAL, losses[i]) == IBV_WC_LOC_PROT_ERR);
        CHECK(is_remote_error(outcome(IBV_WR_RDMA_WRITE, REMOTE, losses[i])));
        CHECK(is_remote_error(outcome(IBV_WR_RDMA_READ, REMOTE, losses[i])));
    }
    CHECK(outcome(IBV_WR_RDMA_WRITE, LOCAL, PROT_READ) == IBV_WC_SUCCESS);
    CHECK(outcome(IBV_WR_RDMA_READ, REMOTE, PROT_READ) == IBV_WC_SUCCESS);
    CHECK(outcome(IBV_WR_RDMA_READ, LOCAL, PROT_READ) == IBV_WC_LOC_PROT_ERR);
    CHECK(is_remote_error(outcome(IBV_WR_RDMA_WRITE, REMOTE, PROT_READ)));
    return 0;
}
