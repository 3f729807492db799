/* Creates an object of each type with its first allocation failing, then its second, and so on
 * until none is left to fail, and destroys some in the same way. Then prints a line, with only its
 * context open, and waits. */
#include "common.h"

#include <fcntl.h>
#include <rdma/rdma_cma.h>

void* __libc_malloc(size_t size);
void* __libc_memalign(size_t alignment, size_t size);

/* The allocation that brings this to zero fails. */
static _Thread_local int countdown;

/* A sanitizer brings its own allocator. */
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
static int must_fail(void) {
    if (countdown == 0 || --countdown != 0) {
        return 0;
    }
    errno = ENOMEM;
    return 1;
}

__attribute__((visibility("default"))) void* malloc(size_t size) {
    return must_fail() ? NULL : __libc_malloc(size);
}

__attribute__((visibility("default"))) void* aligned_alloc(size_t alignment, size_t size) {
    return must_fail() ? NULL : __libc_memalign(alignment, size);
}
#endif

static int failures;

/* A success may have done without the memory, so only an untouched countdown ends the search. */
#define AT_EVERY_STEP(made, undone)                   \
    for (int step = 1, left = 0; left == 0; ++step) { \
        countdown = step;                             \
        const int succeeded = (made);                 \
        left = countdown;                             \
        countdown = 0;                                \
        CHECK(succeeded ? (undone) == 0 : left == 0); \
        failures += !succeeded;                       \
    }

#define CREATE(object, create, destroy) AT_EVERY_STEP((object = (create)) != NULL, destroy(object))

/* A destruction that fails has changed nothing, so it can be tried again. */
#define DESTROY(object, create, destroy)              \
    for (int step = 1, left = 0; left == 0; ++step) { \
        CHECK(object = (create));                     \
        countdown = step;                             \
        const int failed = destroy(object);           \
        left = countdown;                             \
        countdown = 0;                                \
        CHECK(!failed || destroy(object) == 0);       \
    }

/* Made with an SRQ, it gets an event when it fails. */
static struct ibv_qp* with_unread_event(struct ibv_qp* qp) {
    struct ibv_qp_attr attr = {.qp_state = IBV_QPS_ERR};
    connect_qp(qp, qp->qp_num);
    CHECK(ibv_modify_qp(qp, &attr, IBV_QP_STATE) == 0);
    return qp;
}

static int destroy_channel(struct rdma_event_channel* channel) {
    rdma_destroy_event_channel(channel);
    return 0;
}

static struct ibv_xrcd* open_shared_domain(struct ibv_context* context) {
    static FILE* file;
    CHECK(file || (file = tmpfile()));
    struct ibv_xrcd_init_attr attr = {IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS,
                                      fileno(file), O_CREAT};
    return ibv_open_xrcd(context, &attr);
}

static struct ibv_context* with_shared_domain(struct ibv_context* context) {
    CHECK(open_shared_domain(context));
    return context;
}

static void starve_destructions(struct ibv_pd* pd, struct ibv_cq* cq) {
    struct ibv_srq_init_attr queue = {.attr = {.max_wr = 8, .max_sge = 1}};
    struct ibv_qp_init_attr pair = {
        .send_cq = cq, .recv_cq = cq, .cap = {8, 8, 1, 1}, .qp_type = IBV_QPT_RC};
    CHECK(pair.srq = ibv_create_srq(pd, &queue));
    struct ibv_qp* bystander = with_unread_event(ibv_create_qp(pd, &pair));
    struct ibv_qp* qp = NULL;
    DESTROY(qp, with_unread_event(ibv_create_qp(pd, &pair)), ibv_destroy_qp);
    struct ibv_async_event event;
    CHECK(ibv_get_async_event(pd->context, &event) == 0 && event.element.qp == bystander);
    ibv_ack_async_event(&event);
    CHECK(ibv_destroy_qp(bystander) == 0 && ibv_destroy_srq(pair.srq) == 0);

    struct rdma_event_channel* channel = NULL;
    struct ibv_context* second = NULL;
    DESTROY(channel, rdma_create_event_channel(), destroy_channel);
    DESTROY(second, with_shared_domain(ibv_open_device(pd->context->device)), ibv_close_device);
}

static void starve_shared_targets(struct ibv_context* context) {
    struct ibv_qp_init_attr_ex target = {.qp_type = IBV_QPT_XRC_RECV,
                                         .comp_mask = IBV_QP_INIT_ATTR_XRCD};
    struct ibv_qp* qp = NULL;
    CHECK(target.xrcd = open_shared_domain(context));
    CREATE(qp, ibv_create_qp_ex(context, &target), ibv_destroy_qp);
    DESTROY(qp, ibv_create_qp_ex(context, &target), ibv_destroy_qp);
    CHECK(ibv_close_xrcd(target.xrcd) == 0);
}

int main(void) {
    struct ibv_context* context = open_device();
    struct ibv_context* second = NULL;
    struct ibv_pd* pd = NULL;
    struct ibv_cq* cq = NULL;
    struct ibv_mr* mr = NULL;
    struct ibv_mw* mw = NULL;
    struct ibv_ah* ah = NULL;
    struct ibv_srq* srq = NULL;
    struct ibv_qp* qp = NULL;
    CREATE(second, ibv_open_device(context->device), ibv_close_device);
    CREATE(pd, ibv_alloc_pd(context), ibv_dealloc_pd);
    CREATE(cq, ibv_create_cq(context, 8, NULL, NULL, 0), ibv_destroy_cq);
    CHECK((pd = ibv_alloc_pd(context)) && (cq = ibv_create_cq(context, 8, NULL, NULL, 0)));

    struct ibv_ah_attr path = {.is_global = 1, .port_num = 1, .grh.hop_limit = 1};
    struct ibv_srq_init_attr queue = {.attr = {.max_wr = 8, .max_sge = 1}};
    struct ibv_qp_init_attr pair = {
        .send_cq = cq, .recv_cq = cq, .cap = {8, 8, 1, 1}, .qp_type = IBV_QPT_UD};
    CHECK(ibv_query_gid(context, 1, 0, &path.grh.dgid) == 0);
    CREATE(mr, ibv_reg_mr(pd, &path, sizeof path, 0), ibv_dereg_mr);
    CREATE(mw, ibv_alloc_mw(pd, IBV_MW_TYPE_2), ibv_dealloc_mw);
    CREATE(ah, ibv_create_ah(pd, &path), ibv_destroy_ah);
    CREATE(srq, ibv_create_srq(pd, &queue), ibv_destroy_srq);
    CREATE(qp, ibv_create_qp(pd, &pair), ibv_destroy_qp);

    const union ibv_gid group = {.raw = {0xff, 0x0e, [15] = 1}};
    CHECK(qp = ibv_create_qp(pd, &pair));
    AT_EVERY_STEP(ibv_attach_mcast(qp, &group, 0) == 0, ibv_detach_mcast(qp, &group, 0));
    CHECK(ibv_destroy_qp(qp) == 0);
    starve_shared_targets(context);
    starve_destructions(pd, cq);
    CHECK(ibv_destroy_cq(cq) == 0 && ibv_dealloc_pd(pd) == 0);

    printf("%d failures\n", failures);
    fflush(stdout);
    while (getchar() != EOF) {
    }
    return ibv_close_device(context);
}
