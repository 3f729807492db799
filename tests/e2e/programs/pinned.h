/* For programs that give up memory while it is registered, and then use the region as a peer. */
#pragma once

#include "common.h"

#include <sys/mman.h>
#include <unistd.h>

enum { OLD = 0x11, NEW = 0x22, STRANGE = 0x33 };
enum {
    ALL_RIGHTS = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ |
                 IBV_ACCESS_REMOTE_ATOMIC | IBV_ACCESS_MW_BIND
};
#define MIB ((size_t)1 << 20)
#define PAGE ((size_t)getpagesize())
#define READ_WRITE (PROT_READ | PROT_WRITE)

static struct loop loop;
static unsigned char scratch[4 * MIB] __attribute__((aligned(8)));
static struct ibv_mr* scratch_mr;

static inline void open_peer(void) {
    open_loop(&loop);
    struct ibv_qp_attr rights = {.qp_access_flags = ALL_RIGHTS & ~IBV_ACCESS_MW_BIND};
    CHECK(ibv_modify_qp(loop.qp[1], &rights, IBV_QP_ACCESS_FLAGS) == 0);
    CHECK(scratch_mr = ibv_reg_mr(loop.pd, scratch, sizeof scratch, IBV_ACCESS_LOCAL_WRITE));
}

static inline unsigned char* map_pages(void* address, size_t size, int flags) {
    void* pages = mmap(address, size, READ_WRITE, MAP_ANONYMOUS | flags, -1, 0);
    CHECK(pages != MAP_FAILED && (address == NULL || pages == address));
    return (unsigned char*)pages;
}

static inline bool is_all(const unsigned char* bytes, size_t size, int value) {
    return size == 0 || (bytes[0] == value && memcmp(bytes, bytes + 1, size - 1) == 0);
}

/* Fills it with OLD. */
static inline struct ibv_mr* pin(void* address, size_t size) {
    memset(address, OLD, size);
    struct ibv_mr* mr = ibv_reg_mr(loop.pd, address, size, ALL_RIGHTS);
    CHECK(mr);
    return mr;
}

static inline enum ibv_wc_status complete(struct ibv_send_wr request, struct ibv_sge local) {
    struct ibv_send_wr* refused = NULL;
    request.sg_list = &local;
    request.num_sge = 1;
    request.send_flags = IBV_SEND_SIGNALED;
    CHECK(ibv_post_send(loop.qp[0], &request, &refused) == 0);
    return next_completion(loop.cq).status;
}

static inline struct ibv_sge whole(const struct ibv_mr* mr) {
    struct ibv_sge sge = {(uintptr_t)mr->addr, (uint32_t)mr->length, mr->lkey};
    return sge;
}

static inline struct ibv_sge scratch_of(size_t size) {
    struct ibv_sge sge = {(uintptr_t)scratch, (uint32_t)size, scratch_mr->lkey};
    return sge;
}

/* Between the region and `scratch`. */
static inline enum ibv_wc_status rdma(enum ibv_wr_opcode opcode, const struct ibv_mr* mr) {
    struct ibv_send_wr request = {.opcode = opcode};
    request.wr.rdma.remote_addr = (uintptr_t)mr->addr;
    request.wr.rdma.rkey = mr->rkey;
    return complete(request, scratch_of(mr->length));
}

static inline bool holds(const struct ibv_mr* mr, int value) {
    memset(scratch, ~value, mr->length);
    return rdma(IBV_WR_RDMA_READ, mr) == IBV_WC_SUCCESS && is_all(scratch, mr->length, value);
}

static inline void fill(const struct ibv_mr* mr, int value) {
    memset(scratch, value, mr->length);
    CHECK(rdma(IBV_WR_RDMA_WRITE, mr) == IBV_WC_SUCCESS);
}

/* To the region's first word. Returns what was there. */
static inline uint64_t add(const struct ibv_mr* mr, uint64_t amount) {
    struct ibv_send_wr request = {.opcode = IBV_WR_ATOMIC_FETCH_AND_ADD};
    request.wr.atomic.remote_addr = (uintptr_t)mr->addr;
    request.wr.atomic.rkey = mr->rkey;
    request.wr.atomic.compare_add = amount;
    CHECK(complete(request, scratch_of(8)) == IBV_WC_SUCCESS);
    uint64_t before = 0;
    memcpy(&before, scratch, sizeof before);
    return before;
}

static inline void expect_message(struct ibv_sge target) {
    struct ibv_recv_wr request = {.sg_list = &target, .num_sge = 1};
    struct ibv_recv_wr* refused = NULL;
    CHECK(ibv_post_recv(loop.qp[1], &request, &refused) == 0);
}

static inline void deliver(struct ibv_sge source) {
    struct ibv_send_wr request = {.opcode = IBV_WR_SEND};
    CHECK(complete(request, source) == IBV_WC_SUCCESS);
    CHECK(next_completion(loop.cq).status == IBV_WC_SUCCESS);
}

/* Uses the region in every way, and leaves it full of NEW. */
static inline void use(const struct ibv_mr* mr) {
    fill(mr, STRANGE + 1);
    CHECK(add(mr, 5) + 5 == add(mr, (uint64_t)-5));
    memset(scratch, 0, mr->length);
    expect_message(scratch_of(mr->length));
    deliver(whole(mr));
    CHECK(is_all(scratch, mr->length, STRANGE + 1));

    memset(scratch, NEW, mr->length);
    expect_message(whole(mr));
    deliver(scratch_of(mr->length));
    CHECK(holds(mr, NEW));
}

/* The region has its old pages, and the program's memory at `other` has nothing to do with them. */
static inline void check_apart(struct ibv_mr* mr, void* other, size_t size) {
    if (size > 0) {
        memset(other, STRANGE, size);
    }
    CHECK(holds(mr, OLD));
    use(mr);
    CHECK(is_all((unsigned char*)other, size, STRANGE));
    CHECK(ibv_dereg_mr(mr) == 0);
}

/* The region's pages are those that the program has at `view`. */
static inline void check_together(struct ibv_mr* mr, const void* view) {
    CHECK(holds(mr, OLD));
    use(mr);
    CHECK(is_all((const unsigned char*)view, mr->length, NEW));
    CHECK(ibv_dereg_mr(mr) == 0);
}

static inline size_t resident_bytes(void) {
    size_t pages = 0;
    FILE* file = fopen("/proc/self/statm", "r");
    CHECK(file && fscanf(file, "%*u %zu", &pages) == 1 && fclose(file) == 0);
    return pages * PAGE;
}

struct scenario {
    const char* name;
    void (*run)(void);
};
#define SCENARIO(name) {#name, name}

/* Runs those that the command names, or with no name all before the entry without a function. */
static inline int run_scenarios(const struct scenario* scenarios, size_t count, int argc,
                                char** argv) {
    int done = 0;
    open_peer();
    for (size_t i = 0; i < count && (argc > 1 || scenarios[i].run); ++i) {
        bool is_wanted = argc == 1;
        for (int word = 1; word < argc; ++word) {
            is_wanted |= strcmp(argv[word], scenarios[i].name) == 0;
        }
        if (is_wanted) {
            fprintf(stderr, "%s\n", scenarios[i].name);
            scenarios[i].run();
            ++done;
        }
    }
    CHECK(argc == 1 || done == argc - 1);
    return 0;
}
