/* usage: cm_pipeline server|client ADDRESS PORT
 * Keeps writes, reads, atomics and sends in flight together on one RC QP, and checks every byte. So
 * a lost packet has requests of each kind before and behind it. It works on any device. */
#include "common.h"
#include "pattern.h"

#include <rdma/rdma_cma.h>
#include <rdma/rdma_verbs.h>

enum { ROUNDS = 20, LANES = 4, STEPS = ROUNDS * LANES, REQUESTS_PER_STEP = 4 };
enum { LARGEST = 70001, MESSAGE_BYTES = 2500 };

static const uint32_t sizes[] = {1, 1024, 5000, 3, 20000, 1025, 2048, 9000, LARGEST};

/* A step writes to its lane, reads that back, adds to the counter, and sends a message. */
static struct memory {
    uint64_t counter;
    struct lane {
        uint64_t original;
        unsigned char written[LARGEST], read[LARGEST];
    } lanes[LANES];
    unsigned char messages[STEPS][MESSAGE_BYTES];
} memory;

/* What the server tells the client, as private data. Both are of one byte order. */
static struct {
    uint64_t memory;
    uint32_t rkey;
} remote;

static struct rdma_cm_id* id;
static struct ibv_mr* mr;

static uint32_t size_of(uint32_t step) {
    return sizes[step % (sizeof sizes / sizeof *sizes)];
}

/* Where the server has what the client has at `place`. */
static uint64_t remote_address(const void* place) {
    return remote.memory + ((uintptr_t)place - (uintptr_t)&memory);
}

static void post(struct ibv_send_wr request, void* bytes, uint32_t size) {
    struct ibv_sge piece = {(uintptr_t)bytes, size, mr->lkey};
    struct ibv_send_wr* refused = NULL;
    request.sg_list = &piece;
    request.num_sge = 1;
    CHECK(ibv_post_send(id->qp, &request, &refused) == 0);
}

static void await(enum ibv_wc_opcode opcode) {
    struct ibv_wc done;
    CHECK(rdma_get_send_comp(id, &done) == 1);
    CHECK(done.status == IBV_WC_SUCCESS && done.opcode == opcode);
}

static void begin_step(uint32_t step) {
    struct lane* lane = &memory.lanes[step % LANES];
    fill_pattern(lane->written, size_of(step), step);
    fill_pattern(memory.messages[step], MESSAGE_BYTES, step);

    struct ibv_send_wr rdma = {.opcode = IBV_WR_RDMA_WRITE,
                               .wr.rdma = {remote_address(lane->written), remote.rkey}};
    post(rdma, lane->written, size_of(step));
    rdma.opcode = IBV_WR_RDMA_READ;
    post(rdma, lane->read, size_of(step));
    post((struct ibv_send_wr){.opcode = IBV_WR_ATOMIC_FETCH_AND_ADD,
                              .wr.atomic = {remote_address(&memory.counter), 1, 0, remote.rkey}},
         &lane->original, sizeof lane->original);
    post((struct ibv_send_wr){.opcode = IBV_WR_SEND}, memory.messages[step], MESSAGE_BYTES);
}

static void end_step(uint32_t step) {
    const struct lane* lane = &memory.lanes[step % LANES];
    await(IBV_WC_RDMA_WRITE);
    await(IBV_WC_RDMA_READ);
    CHECK(has_pattern(lane->read, size_of(step), step));
    await(IBV_WC_FETCH_ADD);
    CHECK(lane->original == step);
    await(IBV_WC_SEND);
}

static void drive(void) {
    for (uint32_t step = 0; step < STEPS + LANES; ++step) {
        if (step >= LANES) {
            end_step(step - LANES);
        }
        if (step < STEPS) {
            begin_step(step);
        }
    }
    CHECK(rdma_disconnect(id) == 0);
}

static void serve(void) {
    /* Only now: if the RTU is lost, the client could be done before rdma_accept has returned. */
    for (uint32_t step = 0; step < STEPS; ++step) {
        CHECK(rdma_post_recv(id, NULL, memory.messages[step], MESSAGE_BYTES, mr) == 0);
    }
    for (uint32_t step = 0; step < STEPS; ++step) {
        struct ibv_wc done;
        CHECK(rdma_get_recv_comp(id, &done) == 1 && done.status == IBV_WC_SUCCESS);
        CHECK(done.byte_len == MESSAGE_BYTES);
        CHECK(has_pattern(memory.messages[step], MESSAGE_BYTES, step));
    }
    /* Until then the client may need an answer again. */
    struct rdma_cm_event* event = NULL;
    CHECK(rdma_get_cm_event(id->channel, &event) == 0);
    CHECK(event->event == RDMA_CM_EVENT_DISCONNECTED && rdma_ack_cm_event(event) == 0);
    CHECK(memory.counter == STEPS);
}

static void meet(bool is_server, const char* address, const char* port) {
    const struct rdma_addrinfo hints = {.ai_flags = is_server ? RAI_PASSIVE : 0,
                                        .ai_port_space = RDMA_PS_TCP};
    struct ibv_qp_init_attr init = {
        .cap = {LANES * REQUESTS_PER_STEP, STEPS, 1, 1, 0}, .qp_type = IBV_QPT_RC, .sq_sig_all = 1};
    struct rdma_addrinfo* info = NULL;
    CHECK(rdma_getaddrinfo(address, port, &hints, &info) == 0);
    CHECK(rdma_create_ep(&id, info, NULL, &init) == 0);
    rdma_freeaddrinfo(info);
    if (is_server) {
        CHECK(rdma_listen(id, 1) == 0);
        puts("listening");
        fflush(stdout);
        CHECK(rdma_get_request(id, &id) == 0);
    }
    CHECK(mr = ibv_reg_mr(id->pd, &memory, sizeof memory,
                          IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE |
                              IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC));
    remote.memory = (uintptr_t)&memory;
    remote.rkey = mr->rkey;
    struct rdma_conn_param offer = {.private_data = &remote,
                                    .private_data_len = sizeof remote,
                                    .responder_resources = 16,
                                    .initiator_depth = 16,
                                    .retry_count = 7,
                                    .rnr_retry_count = 7};
    if (is_server) {
        CHECK(rdma_accept(id, &offer) == 0);
    } else {
        CHECK(rdma_connect(id, &offer) == 0);
        memcpy(&remote, id->event->param.conn.private_data, sizeof remote);
    }
}

int main(int argc, char** argv) {
    CHECK(argc == 4);
    const bool is_server = strcmp(argv[1], "server") == 0;
    meet(is_server, argv[2], argv[3]);
    (is_server ? serve : drive)();
    puts("all data checked");
    return 0;
}
