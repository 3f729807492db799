/* What programs/loader.c loads. */
#include "../programs/common.h"

#include <rdma/rdma_cma.h>
#include <unistd.h>

int which_copy(void) {
    return 2;
}

int use_device(void) {
    static struct loop loop;
    open_loop(&loop);
    transfer(&loop, 1);

    struct ibv_comp_channel* channel = ibv_create_comp_channel(loop.context);
    CHECK(channel);
    struct ibv_cq* cq = ibv_create_cq(loop.context, 1, NULL, channel, 0);
    struct ibv_qp_init_attr init = {
        .send_cq = cq, .recv_cq = cq, .cap = {1, 1, 1, 1}, .qp_type = IBV_QPT_RC};
    struct ibv_qp* qp = ibv_create_qp(loop.pd, &init);
    CHECK(qp && bring_up(qp, connection_to(qp->qp_num)));
    CHECK(enter_state(qp, IBV_QPS_ERR, connection_to(0), 0));
    struct ibv_recv_wr flushed = {0};
    struct ibv_recv_wr* refused = NULL;
    CHECK(ibv_req_notify_cq(cq, 0) == 0 && ibv_post_recv(qp, &flushed, &refused) == 0);
    struct ibv_cq* signalled = NULL;
    void* unused = NULL;
    CHECK(ibv_get_cq_event(channel, &signalled, &unused) == 0 && signalled == cq);

    CHECK(rdma_create_event_channel());
    CHECK(access("/sys/class/infiniband/urxe0", F_OK) == 0);
    return which_copy();
}
