/* Two processes have four workers each, which talk to themselves, to another thread and to the
 * other process. Meanwhile the main threads change the device under them. */
#include "group.h"
#include "process.h"
#include "shards_worker.h"

enum { PROCESSES = 2, WORKERS = 4, CHANGES = 4, COMPLETIONS_PER_CHANGE = 16 };

static struct card (*cards)[WORKERS][LANES]; /* by process */
static pthread_barrier_t* all_threads;
static uint32_t process;
static struct worker workers[WORKERS];

static void* work(void* argument) {
    struct worker* worker = argument;
    const size_t index = (size_t)(worker - workers);
    struct card* own = cards[process][index];
    if (!worker->cq) {
        make_cq(worker);
    }
    for (int lane = 0; lane < LANES; ++lane) {
        own[lane] = open_lane(worker, lane, (process * WORKERS + index) * LANES + lane);
    }
    pthread_barrier_wait(all_threads);
    connect_lane(&worker->lanes[TO_SELF], own[FROM_SELF]);
    connect_lane(&worker->lanes[FROM_SELF], own[TO_SELF]);
    connect_lane(&worker->lanes[TO_THREAD], cards[process][index ^ 1][TO_THREAD]);
    connect_lane(&worker->lanes[TO_PROCESS], cards[!process][index][TO_PROCESS]);
    pthread_barrier_wait(all_threads);
    carry_traffic(worker);
    pthread_barrier_wait(all_threads);
    close_worker(worker);
    return NULL;
}

static void await_count(atomic_uint* count, unsigned least) {
    while (atomic_load_explicit(count, memory_order_relaxed) < least) {
        usleep(1000);
    }
}

/* Returns when every lane has moved on. */
static void await_traffic(void) {
    unsigned before[WORKERS][LANES];
    for (int i = 0; i < WORKERS * LANES; ++i) {
        before[i / LANES][i % LANES] =
            atomic_load_explicit(&workers[i / LANES].completions[i % LANES], memory_order_relaxed);
    }
    for (int i = 0; i < WORKERS * LANES; ++i) {
        await_count(&workers[i / LANES].completions[i % LANES],
                    before[i / LANES][i % LANES] + COMPLETIONS_PER_CHANGE);
    }
}

static void make_and_destroy_objects(void) {
    static struct loop loop;
    for (unsigned char round = 1; round <= CHANGES; ++round) {
        open_loop(&loop);
        transfer(&loop, round);
        close_loop(&loop);
        await_traffic();
    }
}

/* By a QP that sends to itself, and completes in the CQs of both. */
static void couple(struct worker* one, struct worker* other) {
    struct ibv_qp_init_attr init = {
        .send_cq = one->cq, .recv_cq = other->cq, .cap = {1, 1, 1, 1, 0}, .qp_type = IBV_QPT_RC};
    struct ibv_recv_wr receive = {0}, *refused_receive = NULL;
    struct ibv_send_wr send = {.opcode = IBV_WR_SEND, .send_flags = IBV_SEND_SIGNALED};
    struct ibv_send_wr* refused_send = NULL;
    struct ibv_qp* qp = ibv_create_qp(one->pd, &init);
    CHECK(qp);
    connect_qp(qp, qp->qp_num);
    CHECK(ibv_post_recv(qp, &receive, &refused_receive) == 0);
    CHECK(ibv_post_send(qp, &send, &refused_send) == 0);
    await_count(&one->strays, 1);
    await_count(&other->strays, 1);
    CHECK(ibv_destroy_qp(qp) == 0);
}

static void meddle(struct ibv_pd* pd) {
    CHECK(count_threads_named("urxe-progress") >= WORKERS); /* one for each shard */
    make_and_destroy_objects();
    couple(&workers[1], &workers[2]);
    make_and_destroy_objects();
    struct ibv_mw* window = ibv_alloc_mw(pd, IBV_MW_TYPE_1); /* couples all shards */
    CHECK(window);
    make_and_destroy_objects();
    CHECK(ibv_dealloc_mw(window) == 0);
}

static void member(uint32_t rank) {
    struct ibv_context* context = open_device();
    struct ibv_pd* pd = ibv_alloc_pd(context);
    unsigned char* table = make_noise(PLACES + LARGEST);
    CHECK(pd && table);
    struct ibv_mr* noise = ibv_reg_mr(pd, table, PLACES + LARGEST, IBV_ACCESS_REMOTE_READ);
    CHECK(noise);
    pthread_t threads[WORKERS];
    process = rank;
    for (uint32_t i = 0; i < WORKERS; ++i) {
        workers[i] = (struct worker){
            .pd = pd, .noise = noise, .sleeps = i > rank * 2, .has_srq = i % 3 == rank};
        if (i % 2 == 0) {
            make_cq(&workers[i]);
        }
        CHECK(pthread_create(&threads[i], NULL, work, &workers[i]) == 0);
    }
    pthread_barrier_wait(all_threads);
    pthread_barrier_wait(all_threads);
    meddle(pd);
    meet_all();
    for (int i = 0; i < WORKERS; ++i) {
        workers[i].must_stop = true;
    }
    pthread_barrier_wait(all_threads);
    for (int i = 0; i < WORKERS; ++i) {
        CHECK(pthread_join(threads[i], NULL) == 0);
    }
    CHECK(ibv_dereg_mr(noise) == 0 && ibv_dealloc_pd(pd) == 0 && ibv_close_device(context) == 0);
    free(table);
}

int main(void) {
    cards = shared_memory(PROCESSES * sizeof *cards);
    all_threads = shared_barrier(PROCESSES * (WORKERS + 1));
    run_group(PROCESSES, member);
    return 0;
}
