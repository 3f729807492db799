/* A server takes clients one by one. They cost it no descriptor, and it needs none to take more. */
#include "group.h"
#include "process.h"
#include "station.h"

#include <semaphore.h>

enum { CLIENTS = 24, BYTES = 1024 };

/* The server and one client take turns. */
static struct seat {
    sem_t servers_turn, clients_turn;
    uint32_t server_qpn, client_qpn;
}* seats;

static struct station station;
static struct ibv_qp* qps[CLIENTS];

static void pass_turn(sem_t* theirs, sem_t* ours) {
    CHECK(sem_post(theirs) == 0 && sem_wait(ours) == 0);
}

/* Both ends send the client's number. */
static void greet(struct ibv_qp* qp, uint32_t client) {
    receive_into(qp, part_of(&station, 0, BYTES));
    post_from(qp, part_of(&station, BYTES, BYTES), message(client));
    for (int i = 0; i < 2; ++i) {
        const struct ibv_wc completion = next_success(station.cq);
        CHECK(completion.opcode == IBV_WC_SEND || completion.imm_data == client);
    }
}

static void be_client(uint32_t client) {
    struct seat* seat = &seats[client];
    CHECK(sem_wait(&seat->clients_turn) == 0);
    station = open_station(2 * BYTES, 2);
    struct ibv_qp* qp = add_qp(&station, IBV_QPT_RC, 1);
    connect_qp(qp, seat->server_qpn);
    seat->client_qpn = qp->qp_num;
    pass_turn(&seat->servers_turn, &seat->clients_turn);
    greet(qp, client);
    CHECK(sem_wait(&seat->clients_turn) == 0);
    greet(qp, client);
}

static void serve(uint32_t client) {
    CHECK(sem_post(&seats[client].clients_turn) == 0);
    greet(qps[client], client);
}

static void admit(uint32_t first, uint32_t end) {
    for (uint32_t client = first; client < end; ++client) {
        struct seat* seat = &seats[client];
        qps[client] = add_qp(&station, IBV_QPT_RC, 1);
        seat->server_qpn = qps[client]->qp_num;
        pass_turn(&seat->clients_turn, &seat->servers_turn);
        connect_qp(qps[client], seat->client_qpn);
        serve(client);
    }
}

static void be_server(void) {
    station = open_station(2 * BYTES, 2);
    const size_t before = count_descriptors();
    admit(0, CLIENTS / 2);
    CHECK(count_descriptors() == before);
    use_up_descriptors();
    admit(CLIENTS / 2, CLIENTS);
    for (uint32_t client = 0; client < CLIENTS; ++client) {
        serve(client);
    }
}

static void member(uint32_t rank) {
    if (rank == CLIENTS) {
        be_server();
    } else {
        be_client(rank);
    }
    meet_all();
}

int main(void) {
    seats = shared_memory(CLIENTS * sizeof *seats);
    for (struct seat* seat = seats; seat < seats + CLIENTS; ++seat) {
        CHECK(sem_init(&seat->servers_turn, 1, 0) == 0 && sem_init(&seat->clients_turn, 1, 0) == 0);
    }
    run_group(CLIENTS + 1, member);
    return 0;
}
