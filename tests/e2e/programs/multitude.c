/* usage: multitude QPS MRS
 * Makes that many connected QPs and MRs in two halves, uses each QP, and destroys them all. Prints
 * the CPU time and the memory that it has taken after each step. */
#include "common.h"

#include <sys/resource.h>
#include <time.h>

static struct loop loop;

static void report(const char* step) {
    struct rusage usage;
    CHECK(getrusage(RUSAGE_SELF, &usage) == 0);
    printf("%s: %.2f s, %ld KiB\n", step, (double)clock() / CLOCKS_PER_SEC, usage.ru_maxrss);
}

static void add_pair(struct ibv_qp** pair) {
    struct ibv_qp_init_attr init = {
        .send_cq = loop.cq, .recv_cq = loop.cq, .cap = {4, 4, 1, 1, 0}, .qp_type = IBV_QPT_RC};
    CHECK(pair[0] = ibv_create_qp(loop.pd, &init));
    CHECK(pair[1] = ibv_create_qp(loop.pd, &init));
    connect_qp(pair[0], pair[1]->qp_num);
    connect_qp(pair[1], pair[0]->qp_num);
    struct ibv_qp* const first = loop.qp[0];
    loop.qp[0] = pair[0];
    transfer(&loop, (unsigned char)pair[0]->qp_num);
    loop.qp[0] = first;
}

int main(int argc, char** argv) {
    CHECK(argc == 3);
    const size_t qp_count = (size_t)atol(argv[1]), mr_count = (size_t)atol(argv[2]);
    struct ibv_qp** qps = calloc(qp_count, sizeof *qps);
    struct ibv_mr** mrs = calloc(mr_count, sizeof *mrs);
    char* memory = malloc(mr_count);
    CHECK(qps && mrs && memory && qp_count % 4 == 0);
    open_loop(&loop);
    report("none");
    for (size_t halves = 1, qp = 0, mr = 0; halves <= 2; ++halves) {
        for (; qp < qp_count * halves / 2; qp += 2) {
            add_pair(&qps[qp]);
        }
        for (; mr < mr_count * halves / 2; ++mr) {
            CHECK(mrs[mr] = ibv_reg_mr(loop.pd, memory + mr, 1, IBV_ACCESS_LOCAL_WRITE));
        }
        report(halves == 1 ? "half" : "full");
    }
    for (size_t qp = 0; qp < qp_count; ++qp) {
        CHECK(ibv_destroy_qp(qps[qp]) == 0);
    }
    for (size_t mr = 0; mr < mr_count; ++mr) {
        CHECK(ibv_dereg_mr(mrs[mr]) == 0);
    }
    close_loop(&loop);
    report("destroyed");
    free(qps);
    free(mrs);
    free(memory);
    return 0;
}
