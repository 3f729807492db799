/* Sends to another process, whose QP is not yet in RTR. */
#include "two_processes.h"

int main(void) {
    static struct end end;
    fork_and_connect(&end);
    struct ibv_qp* qp = end.loop.qp[0];
    struct ibv_qp_attr attr;
    struct ibv_qp_init_attr unused;
    CHECK(ibv_query_qp(qp, &attr, IBV_QP_DEST_QPN, &unused) == 0);
    attr = connection_to(attr.dest_qp_num);
    attr.timeout = 14;
    CHECK(enter_state(qp, IBV_QPS_RESET, attr, 0));
    meet(&end);
    if (end.child != 0) {
        struct ibv_send_wr request = {.opcode = IBV_WR_SEND, .send_flags = IBV_SEND_SIGNALED};
        struct ibv_send_wr* refused = NULL;
        CHECK(bring_up(qp, attr) && ibv_post_send(qp, &request, &refused) == 0);
        CHECK(next_completion(end.loop.cq).status == IBV_WC_RETRY_EXC_ERR);
    }
    meet(&end);
    close_loop(&end.loop);
    if (end.child != 0) {
        await_child(&end);
    }
    return 0;
}
