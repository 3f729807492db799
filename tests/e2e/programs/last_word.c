/* usage: last_word INPUT OUTPUT send|write [SIGKILL|SIGTERM|exit_group]
 * Two of these meet through a pair of named pipes, and play ping-pong. The one that is told how to
 * end does so the moment that it sees the last message. The other's requests must all succeed. */
#include "station.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { ROUNDS = 40, GID_INDEX = 1 };

struct card {
    union ibv_gid gid;
    uint64_t address;
    uint32_t qpn, rkey;
};

/* The station's memory. */
struct words {
    volatile uint32_t arrived;
    uint32_t numbers[ROUNDS + 1];
};

static struct station station;
static struct words* words;
static struct ibv_qp* qp;
static struct card peer;
static bool writes;
static uint32_t received, completed;

static void connect_through(const char* input_path, const char* output_path) {
    const int input = open(input_path, O_RDWR);
    const int output = open(output_path, O_WRONLY);
    struct card own = {.address = (uintptr_t)words, .qpn = qp->qp_num, .rkey = station.mr->rkey};
    CHECK(ibv_query_gid(station.context, 1, GID_INDEX, &own.gid) == 0);
    CHECK(write(output, &own, sizeof own) > 0 && read(input, &peer, sizeof peer) == sizeof peer);

    struct ibv_qp_attr attr = connection_to(peer.qpn);
    attr.ah_attr.grh.sgid_index = GID_INDEX;
    attr.ah_attr.grh.dgid = peer.gid;
    attr.timeout = 16;
    CHECK(take_to_rts(qp, attr));
    for (int i = 0; i < ROUNDS; ++i) {
        receive_into(qp, part_of(&station, 0, sizeof words->arrived));
    }
    char token = 0;
    CHECK(write(output, &token, 1) == 1 && read(input, &token, 1) == 1);
}

static void say(uint32_t number) {
    struct ibv_send_wr request = {.opcode = writes ? IBV_WR_RDMA_WRITE : IBV_WR_SEND,
                                  .wr.rdma = {peer.address, peer.rkey}};
    words->numbers[number] = number;
    const size_t offset = (unsigned char*)&words->numbers[number] - station.memory;
    post_from(qp, part_of(&station, offset, sizeof number), request);
}

static void poll_once(void) {
    struct ibv_wc completion;
    if (ibv_poll_cq(station.cq, 1, &completion) != 0) {
        require_success(&completion);
        ++*(completion.opcode == IBV_WC_RECV ? &received : &completed);
    }
}

static void hear(uint32_t number) {
    while ((writes ? words->arrived : received) < number) {
        poll_once();
    }
    CHECK(words->arrived == number);
}

static void end_by(const char* how) {
    if (strcmp(how, "exit_group") == 0) {
        syscall(SYS_exit_group, 0);
    }
    raise(strcmp(how, "SIGKILL") == 0 ? SIGKILL : SIGTERM);
}

int main(int argc, char** argv) {
    CHECK(argc == 4 || argc == 5);
    writes = strcmp(argv[3], "write") == 0;
    station = open_station(sizeof *words, 2 * ROUNDS);
    words = (struct words*)station.memory;
    qp = add_qp(&station, IBV_QPT_RC, ROUNDS);
    connect_through(argv[1], argv[2]);

    const char* ending = argv[4];
    for (uint32_t number = 1; number < ROUNDS; ++number) {
        (ending ? hear : say)(number);
        (ending ? say : hear)(number);
    }
    if (ending) {
        hear(ROUNDS);
        end_by(ending);
        return 1;
    }
    for (say(ROUNDS); completed < ROUNDS;) {
        poll_once();
    }
    return 0;
}
