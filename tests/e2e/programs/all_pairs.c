/* Dozens of processes each send to every other at once, over impatient connections. */
#include "group.h"
#include "pattern.h"
#include "station.h"

enum { RANKS = 36, MESSAGES = 2, BYTES = 4096, EACH_WAY = (RANKS - 1) * MESSAGES };

static uint32_t (*qpns)[RANKS]; /* by owner, and then by peer */

static void member(uint32_t rank) {
    const struct station station = open_station((EACH_WAY + 1) * BYTES, 2 * EACH_WAY);
    struct ibv_qp* qps[RANKS - 1];
    fill_pattern(station.memory, BYTES, rank);
    for (uint32_t i = 0; i < RANKS - 1; ++i) {
        qps[i] = add_qp(&station, IBV_QPT_RC, MESSAGES);
        qpns[rank][(rank + 1 + i) % RANKS] = qps[i]->qp_num;
    }
    meet_all();
    for (uint32_t i = 0; i < RANKS - 1; ++i) {
        CHECK(bring_up(qps[i], impatient_connection_to(qpns[(rank + 1 + i) % RANKS][rank])));
    }
    for (size_t i = 0; i < EACH_WAY; ++i) {
        receive_into(qps[i % (RANKS - 1)], part_of(&station, (i + 1) * BYTES, BYTES));
    }
    meet_all();
    for (size_t i = 0; i < EACH_WAY; ++i) {
        post_from(qps[i % (RANKS - 1)], part_of(&station, 0, BYTES), message(rank));
    }
    for (int left = 2 * EACH_WAY; left > 0; --left) {
        const struct ibv_wc completion = next_success(station.cq);
        CHECK(completion.opcode == IBV_WC_SEND ||
              has_pattern((unsigned char*)(uintptr_t)completion.wr_id, BYTES, completion.imm_data));
    }
    meet_all();
}

int main(void) {
    qpns = shared_memory(RANKS * sizeof *qpns);
    run_group(RANKS, member);
    return 0;
}
