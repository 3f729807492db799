/* usage: datagrams burst|stopped|in_turn
 * Rank 0 sends numbered datagrams through one UD QP. Each receiver has posted a receive for every
 * one, and must get them all, in order. */
#include "group.h"
#include "pattern.h"
#include "process.h"
#include "station.h"

enum { QKEY = 7, GRH_BYTES = 40, SEED = 3 };

static struct {
    pid_t pid;
    uint32_t qpn;
}* cards;

static uint32_t ranks, count, bytes;
static struct station station;
static struct ibv_qp* qp;
static struct ibv_ah* ah;

static void join(uint32_t rank) {
    const uint32_t slot = GRH_BYTES + bytes;
    struct ibv_qp_attr attr = connection_to(0);
    attr.qkey = QKEY;
    station = open_station((size_t)count * slot, (int)(count * ranks));
    qp = add_qp(&station, IBV_QPT_UD, count * ranks);
    CHECK(enter_state(qp, IBV_QPS_INIT, attr, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY) &&
          enter_state(qp, IBV_QPS_RTR, attr, 0) &&
          enter_state(qp, IBV_QPS_RTS, attr, IBV_QP_SQ_PSN));
    if (rank == 0) {
        CHECK(ibv_query_gid(station.context, 1, 0, &attr.ah_attr.grh.dgid) == 0);
        CHECK(ah = ibv_create_ah(station.pd, &attr.ah_attr));
        fill_pattern(station.memory, bytes, SEED);
    }
    for (size_t i = 0; rank != 0 && i < count; ++i) {
        receive_into(qp, part_of(&station, i * slot, slot));
    }
    cards[rank].pid = getpid();
    cards[rank].qpn = qp->qp_num;
    meet_all();
}

/* Each number goes to every receiver in turn. All are posted before the first poll. */
static void send_numbers(uint32_t first, uint32_t end) {
    for (uint32_t number = first; number < end; ++number) {
        for (uint32_t rank = 1; rank < ranks; ++rank) {
            struct ibv_send_wr request = message(number);
            request.wr.ud.ah = ah;
            request.wr.ud.remote_qpn = cards[rank].qpn;
            request.wr.ud.remote_qkey = QKEY;
            post_from(qp, part_of(&station, 0, bytes), request);
        }
    }
    for (uint32_t left = (end - first) * (ranks - 1); left > 0; --left) {
        next_success(station.cq);
    }
}

static void receive_all(void) {
    for (uint32_t number = 0; number < count; ++number) {
        const struct ibv_wc completion = next_success(station.cq);
        CHECK(completion.imm_data == number && completion.byte_len == GRH_BYTES + bytes);
        CHECK(has_pattern((unsigned char*)(uintptr_t)completion.wr_id + GRH_BYTES, bytes, SEED));
    }
}

/* The receiver makes no call until the burst is over. */
static void burst(uint32_t rank) {
    join(rank);
    if (rank == 0) {
        send_numbers(0, count);
    }
    meet_all();
    if (rank != 0) {
        receive_all();
    }
}

/* Rank 1 is stopped until rank 2 has everything. */
static void stopped(uint32_t rank) {
    join(rank);
    if (rank == 0) {
        while (!is_stopped(cards[1].pid)) {
            usleep(1000);
        }
        send_numbers(0, count);
    } else if (rank == 1) {
        raise(SIGSTOP);
    } else {
        receive_all();
        CHECK(kill(cards[1].pid, SIGCONT) == 0);
    }
    meet_all();
}

/* Rank 1 has gone. The sender keeps no descriptor for a peer, and needs none for a moment. */
static void in_turn(uint32_t rank) {
    join(rank);
    if (rank == 0) {
        while (kill(cards[1].pid, 0) == 0) {
            usleep(1000);
        }
        const size_t before = count_descriptors();
        send_numbers(0, count / 2);
        CHECK(count_descriptors() == before);
        use_up_descriptors();
        send_numbers(count / 2, count);
    } else if (rank > 1) {
        receive_all();
    }
}

int main(int argc, char** argv) {
    static const struct {
        const char* name;
        void (*member)(uint32_t rank);
        uint32_t ranks, count, bytes;
    } scenarios[] = {{"burst", burst, 2, 2000, 4096},
                     {"stopped", stopped, 3, 1000, 4096},
                     {"in_turn", in_turn, 5, 40, 64}};
    size_t chosen = 0;
    CHECK(argc == 2);
    while (strcmp(argv[1], scenarios[chosen].name) != 0) {
        CHECK(++chosen < sizeof scenarios / sizeof *scenarios);
    }
    ranks = scenarios[chosen].ranks;
    count = scenarios[chosen].count;
    bytes = scenarios[chosen].bytes;
    cards = shared_memory(ranks * sizeof *cards);
    run_group(ranks, scenarios[chosen].member);
    return 0;
}
