/*
 * Gathers two scattered pages under one key, first with an FMR and then with a work request, and
 * writes across their border by RDMA.
 *
 *     cc fast_registration.c -o fast_registration $(pkg-config --cflags --libs urxe libibverbs)
 *     urxe run -- ./fast_registration
 */
#include <stdio.h>
#include <stdlib.h>
#include <urxe/urxedv.h>

#define NEED(step) ((step) ? (void)0 : (perror(#step), exit(1)))

enum {
    PAGE_SHIFT = 12,
    PAGE = 1 << PAGE_SHIFT,
    IOVA = 0x100000,
    ACCESS = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE,
};

static _Alignas(PAGE) char memory[4][PAGE];

static struct ibv_context* open_urxe(void) {
    struct ibv_device** devices = ibv_get_device_list(NULL);
    struct ibv_context* context = NULL;
    for (int i = 0; devices && devices[i] && !context; ++i) {
        context = urxedv_is_supported(devices[i]) ? ibv_open_device(devices[i]) : NULL;
    }
    NEED(context);
    ibv_free_device_list(devices);
    return context;
}

/* An RC QP that is its own peer. */
static struct ibv_qp* create_loop(struct ibv_pd* pd, struct ibv_cq* cq) {
    struct ibv_qp_init_attr init = {.send_cq = cq,
                                    .recv_cq = cq,
                                    .qp_type = IBV_QPT_RC,
                                    .cap = {.max_send_wr = 4, .max_inline_data = 8}};
    struct ibv_qp* qp = ibv_create_qp(pd, &init);
    NEED(qp);
    struct ibv_qp_attr attr = {.port_num = 1,
                               .qp_access_flags = ACCESS,
                               .path_mtu = IBV_MTU_1024,
                               .dest_qp_num = qp->qp_num,
                               .ah_attr = {.is_global = 1, .port_num = 1},
                               .timeout = 14,
                               .retry_cnt = 7};
    NEED(ibv_query_gid(pd->context, 1, 0, &attr.ah_attr.grh.dgid) == 0);
    const int masks[] = {
        [IBV_QPS_INIT] = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
        [IBV_QPS_RTR] = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                        IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
        [IBV_QPS_RTS] = IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                        IBV_QP_MAX_QP_RD_ATOMIC,
    };
    for (attr.qp_state = IBV_QPS_INIT; attr.qp_state <= IBV_QPS_RTS; ++attr.qp_state) {
        NEED(ibv_modify_qp(qp, &attr, IBV_QP_STATE | masks[attr.qp_state]) == 0);
    }
    return qp;
}

/* Writes eight bytes: four at the end of the region's first page, and four into its second. */
static void write_across(struct ibv_qp* qp, uint32_t rkey, const char* text) {
    struct ibv_sge source = {.addr = (uintptr_t)text, .length = 8};
    struct ibv_send_wr wr = {.sg_list = &source,
                             .num_sge = 1,
                             .opcode = IBV_WR_RDMA_WRITE,
                             .send_flags = IBV_SEND_SIGNALED | IBV_SEND_INLINE,
                             .wr.rdma = {IOVA + PAGE - 4, rkey}};
    struct ibv_send_wr* refused = NULL;
    struct ibv_wc wc;
    NEED(ibv_post_send(qp, &wr, &refused) == 0);
    while (ibv_poll_cq(qp->send_cq, 1, &wc) == 0) {
    }
    NEED(wc.status == IBV_WC_SUCCESS);
    printf("page 3 ends with \"%.4s\", page 1 begins with \"%.4s\"\n", &memory[3][PAGE - 4],
           memory[1]);
}

int main(void) {
    struct ibv_context* context = open_urxe();
    struct ibv_pd* pd = ibv_alloc_pd(context);
    struct ibv_cq* cq = ibv_create_cq(context, 4, NULL, NULL, 0);
    NEED(pd && cq);
    struct ibv_qp* qp = create_loop(pd, cq);
    const uint64_t pages[] = {(uintptr_t)memory[3], (uintptr_t)memory[1]};

    const struct urxedv_fmr_attr attr = {
        .access = ACCESS, .max_pages = 2, .max_maps = 8, .page_shift = PAGE_SHIFT};
    struct urxedv_fmr* fmr = urxedv_alloc_fmr(pd, &attr);
    NEED(fmr && urxedv_map_fmr(fmr, pages, 2, IOVA) == 0);
    write_across(qp, fmr->rkey, "via  FMR");
    NEED(urxedv_unmap_fmrs(&fmr, 1) == 0 && urxedv_free_fmr(fmr) == 0);

    struct ibv_mr* mr = urxedv_alloc_fast_mr(pd, 2);
    NEED(mr);
    const struct urxedv_reg_wr wr = {.access = ACCESS,
                                     .mr = mr,
                                     .key = ibv_inc_rkey(mr->rkey),
                                     .page_shift = PAGE_SHIFT,
                                     .pages = pages,
                                     .num_pages = 2,
                                     .iova = IOVA,
                                     .length = 2 * (uint64_t)PAGE};
    NEED(urxedv_post_reg_mr(qp, &wr) == 0);
    write_across(qp, mr->rkey, "fast  MR");

    NEED(ibv_destroy_qp(qp) == 0 && ibv_dereg_mr(mr) == 0 && ibv_destroy_cq(cq) == 0);
    NEED(ibv_dealloc_pd(pd) == 0 && ibv_close_device(context) == 0);
    return 0;
}
