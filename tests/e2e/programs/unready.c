/* usage: unready QPS
 * A message waits on each of that many impatient connections. The receiver posts its receives only
 * when the input ends. */
#include "group.h"
#include "station.h"

enum { SENDER, RECEIVER, BYTES = 64 };

static uint32_t count;
static uint32_t (*qpns)[2];

static void member(uint32_t rank) {
    const struct station station = open_station(BYTES, (int)count);
    const struct ibv_sge buffer = part_of(&station, 0, BYTES);
    struct ibv_qp** qps = calloc(count, sizeof *qps);
    CHECK(qps);
    for (uint32_t i = 0; i < count; ++i) {
        qps[i] = add_qp(&station, IBV_QPT_RC, 1);
        qpns[i][rank] = qps[i]->qp_num;
    }
    meet_all();
    for (uint32_t i = 0; i < count; ++i) {
        struct ibv_qp_attr attr = impatient_connection_to(qpns[i][!rank]);
        attr.min_rnr_timer = 1; /* the shortest, so that the link is never idle */
        CHECK(bring_up(qps[i], attr));
    }
    meet_all();
    CHECK(rank == SENDER || getchar() == EOF);
    for (uint32_t i = 0; i < count; ++i) {
        if (rank == SENDER) {
            post_from(qps[i], buffer, message(i));
        } else {
            receive_into(qps[i], buffer);
        }
    }
    for (uint32_t i = 0; i < count; ++i) {
        const struct ibv_wc completion = next_success(station.cq);
        CHECK(rank == SENDER || qpns[completion.imm_data][RECEIVER] == completion.qp_num);
    }
    meet_all();
    free(qps);
}

int main(int argc, char** argv) {
    CHECK(argc == 2);
    count = (uint32_t)atoi(argv[1]);
    qpns = shared_memory(count * sizeof *qpns);
    run_group(2, member);
    return 0;
}
