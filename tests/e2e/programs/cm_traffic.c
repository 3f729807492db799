/* usage: cm_traffic server|client rc|uc|ud ADDRESS PORT
 * Connects through rdma_cm, runs each operation of the service at awkward sizes, and checks every
 * byte. It works on any device. */
#include "common.h"
#include "pattern.h"

#include <rdma/rdma_cma.h>
#include <rdma/rdma_verbs.h>

enum { LARGEST = 300001, GRH_BYTES = 40 };

/* Unreliable messages must fit a stock socket buffer, and datagrams one packet. */
static const uint32_t sizes[] = {1, 3, 1023, 1024, 1025, 4097, 20000, 65537, LARGEST};
static uint32_t size_limit = LARGEST;

static struct {
    uint64_t counter;
    unsigned char out[LARGEST], in[GRH_BYTES + LARGEST], target[LARGEST];
} memory;

/* What the server tells the client, as private data. Both are of one byte order. */
static struct {
    uint64_t memory;
    uint32_t rkey;
} remote;

static enum ibv_qp_type type;
static struct rdma_cm_id* id;
static struct ibv_mr* mr;
static struct ibv_ah* ah;
static uint32_t remote_qpn;

static void post_receive(void) {
    CHECK(rdma_post_recv(id, NULL, memory.in, sizeof memory.in, mr) == 0);
}

static void perform(struct ibv_send_wr request, uint32_t size) {
    struct ibv_sge piece = {(uintptr_t)memory.out, size, mr->lkey};
    struct ibv_send_wr* refused = NULL;
    struct ibv_wc done;
    request.sg_list = &piece;
    request.num_sge = 1;
    CHECK(ibv_post_send(id->qp, &request, &refused) == 0);
    CHECK(rdma_get_send_comp(id, &done) == 1 && done.status == IBV_WC_SUCCESS);
}

static void send_message(uint32_t size, uint32_t seed) {
    fill_pattern(memory.out, size, seed);
    perform((struct ibv_send_wr){.opcode = IBV_WR_SEND, .wr.ud = {ah, remote_qpn, RDMA_UDP_QKEY}},
            size);
}

static struct ibv_wc receive(const unsigned char* place, uint32_t size, uint32_t seed) {
    const uint32_t header = type == IBV_QPT_UD ? GRH_BYTES : 0;
    struct ibv_wc done;
    CHECK(rdma_get_recv_comp(id, &done) == 1 && done.status == IBV_WC_SUCCESS);
    CHECK(done.byte_len == header + size);
    CHECK(has_pattern(place + header, size, seed));
    if (type == IBV_QPT_UD && !ah) {
        CHECK(ah = ibv_create_ah_from_wc(id->pd, &done, (struct ibv_grh*)memory.in, id->port_num));
        remote_qpn = done.src_qp;
    }
    post_receive();
    return done;
}

static void serve(uint32_t size) {
    receive(memory.in, size, 1);
    send_message(size, 2);
    if (type != IBV_QPT_UD) {
        CHECK(receive(memory.target, size, 3).imm_data == size);
        fill_pattern(memory.target, size, 4);
        send_message(1, 5);
    }
}

static void drive(uint32_t size) {
    struct ibv_send_wr rdma = {
        .opcode = IBV_WR_RDMA_WRITE_WITH_IMM,
        .imm_data = size,
        .wr.rdma = {remote.memory + offsetof(__typeof__(memory), target), remote.rkey}};
    send_message(size, 1);
    receive(memory.in, size, 2);
    if (type != IBV_QPT_UD) {
        fill_pattern(memory.out, size, 3);
        perform(rdma, size);
        receive(memory.in, 1, 5);
    }
    if (type == IBV_QPT_RC) {
        rdma.opcode = IBV_WR_RDMA_READ;
        perform(rdma, size);
        CHECK(has_pattern(memory.out, size, 4));
    }
}

static uint64_t atomic(enum ibv_wr_opcode opcode, uint64_t compare_add, uint64_t swap) {
    uint64_t original = 0;
    perform((struct ibv_send_wr){.opcode = opcode,
                                 .wr.atomic = {remote.memory, compare_add, swap, remote.rkey}},
            sizeof original);
    memcpy(&original, memory.out, sizeof original);
    return original;
}

static void drive_atomics(void) {
    const uint64_t odd = 0x0102030405060708;
    CHECK(atomic(IBV_WR_ATOMIC_FETCH_AND_ADD, odd, 0) == 0);
    CHECK(atomic(IBV_WR_ATOMIC_CMP_AND_SWP, 1, 2) == odd);
    CHECK(atomic(IBV_WR_ATOMIC_CMP_AND_SWP, odd, 7) == odd);
    CHECK(atomic(IBV_WR_ATOMIC_FETCH_AND_ADD, 1, 0) == 7);
}

static void meet(int is_server, const char* address, const char* port) {
    const int spaces[] = {
        [IBV_QPT_RC] = RDMA_PS_TCP, [IBV_QPT_UC] = RDMA_PS_IB, [IBV_QPT_UD] = RDMA_PS_UDP};
    const struct rdma_addrinfo hints = {
        .ai_flags = is_server ? RAI_PASSIVE : 0, .ai_qp_type = type, .ai_port_space = spaces[type]};
    struct ibv_qp_init_attr init = {.cap = {4, 4, 1, 1, 0}, .qp_type = type, .sq_sig_all = 1};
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
    post_receive();

    remote.memory = (uintptr_t)&memory;
    remote.rkey = mr->rkey;
    struct rdma_conn_param offer = {&remote, sizeof remote,    1,
                                    1,       .retry_count = 7, .rnr_retry_count = 7};
    if (is_server) {
        CHECK(rdma_accept(id, &offer) == 0);
        return;
    }
    CHECK(rdma_connect(id, &offer) == 0);
    memcpy(&remote, id->event->param.conn.private_data, sizeof remote);
    if (type == IBV_QPT_UD) {
        CHECK(ah = ibv_create_ah(id->pd, &id->event->param.ud.ah_attr));
        remote_qpn = id->event->param.ud.qp_num;
    }
}

int main(int argc, char** argv) {
    CHECK(argc == 5);
    const int is_server = strcmp(argv[1], "server") == 0;
    type = IBV_QPT_RC;
    if (strcmp(argv[2], "rc") != 0) {
        type = strcmp(argv[2], "uc") == 0 ? IBV_QPT_UC : IBV_QPT_UD;
        size_limit = type == IBV_QPT_UC ? 20000 : 1024;
    }
    meet(is_server, argv[3], argv[4]);

    for (size_t i = 0; i < sizeof sizes / sizeof *sizes && sizes[i] <= size_limit; ++i) {
        (is_server ? serve : drive)(sizes[i]);
    }
    if (type == IBV_QPT_RC && is_server) {
        receive(memory.in, 1, 6);
        CHECK(memory.counter == 8);
    } else if (type == IBV_QPT_RC) {
        drive_atomics();
        send_message(1, 6);
    }
    /* The client says when it is over. */
    if (type != IBV_QPT_UD && is_server) {
        struct rdma_cm_event* event = NULL;
        CHECK(rdma_get_cm_event(id->channel, &event) == 0);
        CHECK(event->event == RDMA_CM_EVENT_DISCONNECTED && rdma_ack_cm_event(event) == 0);
    } else if (type != IBV_QPT_UD) {
        CHECK(rdma_disconnect(id) == 0);
    }
    puts("all data checked");
    return 0;
}
