/* usage: rails place A B | rails serve | rails fail-over A B
 * A program with two devices, which leaves the choice between them to librdmacm. */
#include "common.h"

#include <arpa/inet.h>
#include <rdma/rdma_cma.h>
#include <rdma/rdma_verbs.h>

enum { PORT = 7471, MESSAGES = 200 };

static struct rdma_event_channel* channel;

static struct sockaddr* at(const char* ip, uint16_t port) {
    static struct sockaddr_in address;
    address = (struct sockaddr_in){.sin_family = AF_INET, .sin_port = htons(port)};
    CHECK(inet_pton(AF_INET, ip, &address.sin_addr) == 1);
    return (struct sockaddr*)&address;
}

static const char* device_of(const struct rdma_cm_id* id) {
    return id->verbs ? ibv_get_device_name(id->verbs->device) : "none";
}

static struct rdma_cm_id* new_id(struct rdma_event_channel* events) {
    struct rdma_cm_id* id = NULL;
    CHECK(rdma_create_id(events, &id, NULL, RDMA_PS_TCP) == 0);
    return id;
}

static void give_qp(struct rdma_cm_id* id) {
    struct ibv_qp_init_attr init = {.cap = {1, 1, 1, 1, 0}, .qp_type = IBV_QPT_RC, .sq_sig_all = 1};
    CHECK(rdma_create_qp(id, NULL, &init) == 0);
}

static struct rdma_cm_id* next_request(void) {
    for (struct rdma_cm_id* id = NULL;;) {
        struct rdma_cm_event* event = NULL;
        CHECK(rdma_get_cm_event(channel, &event) == 0);
        id = event->event == RDMA_CM_EVENT_CONNECT_REQUEST ? event->id : NULL;
        CHECK(rdma_ack_cm_event(event) == 0);
        if (id) {
            return id;
        }
    }
}

/* Its calls wait for their events. */
static struct rdma_cm_id* routed_to(const char* ip, uint16_t port) {
    struct rdma_cm_id* id = new_id(NULL);
    CHECK(rdma_resolve_addr(id, NULL, at(ip, port), 1000) == 0);
    CHECK(rdma_resolve_route(id, 1000) == 0);
    give_qp(id);
    return id;
}

static void place(char** own) {
    struct rdma_cm_id* second = new_id(channel);
    CHECK(rdma_bind_addr(second, at(own[1], PORT)) == 0);
    printf("bound to %s\n", device_of(second));

    /* The port is free on the first device, and must stay so. */
    struct rdma_cm_id* listener = new_id(channel);
    CHECK(rdma_bind_addr(listener, at("0.0.0.0", PORT)) != 0 && errno == EADDRINUSE);
    struct rdma_cm_id* first = new_id(channel);
    CHECK(rdma_bind_addr(first, at(own[0], PORT)) == 0);
    printf("bound to %s\n", device_of(first));

    CHECK(rdma_bind_addr(listener, at("0.0.0.0", 0)) == 0 && rdma_listen(listener, 0) == 0);
    printf("listening on %s\n", device_of(listener));
    for (int rail = 0; rail < 2; ++rail) {
        struct rdma_cm_id* client = routed_to(own[rail], ntohs(rdma_get_src_port(listener)));
        CHECK(rdma_migrate_id(client, channel) == 0 && rdma_connect(client, NULL) == 0);
        struct rdma_cm_id* request = next_request();
        printf("from %s to %s\n", device_of(client), device_of(request));
        rdma_destroy_qp(client);
        CHECK(rdma_destroy_id(client) == 0 && rdma_destroy_id(request) == 0);
    }
    CHECK(rdma_destroy_id(listener) == 0 && rdma_destroy_id(first) == 0);
    CHECK(rdma_destroy_id(second) == 0);
}

struct target {
    uint64_t address;
    uint32_t rkey;
};

/* Each connection may write each number into its place. It runs until it is killed. */
static void serve(void) {
    static uint32_t numbers[MESSAGES];
    struct rdma_cm_id* listener = new_id(channel);
    CHECK(rdma_bind_addr(listener, at("0.0.0.0", PORT)) == 0 && rdma_listen(listener, 0) == 0);
    puts("listening");
    for (;;) {
        struct rdma_cm_id* id = next_request();
        give_qp(id);
        const struct ibv_mr* mr =
            ibv_reg_mr(id->pd, numbers, sizeof numbers,
                       IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ);
        CHECK(mr);
        const struct target target = {(uintptr_t)numbers, mr->rkey};
        struct rdma_conn_param reply = {
            .private_data = &target, .private_data_len = sizeof target, .responder_resources = 1};
        CHECK(rdma_accept(id, &reply) == 0);
        printf("accepted on %s\n", device_of(id));
    }
}

/* Stops halfway for a line of input, and takes the next rail when a write fails. */
static void fail_over(char** server) {
    static uint32_t numbers[MESSAGES];
    uint32_t done = 0;
    for (int rail = 0; done < MESSAGES; ++rail) {
        CHECK(rail < 2);
        struct rdma_cm_id* id = routed_to(server[rail], PORT);
        struct rdma_conn_param request = {.initiator_depth = 1, .retry_count = 7};
        struct ibv_mr* mr = rdma_reg_msgs(id, numbers, sizeof numbers);
        CHECK(mr && rdma_connect(id, &request) == 0);
        struct target target;
        memcpy(&target, id->event->param.conn.private_data, sizeof target);
        for (; done < MESSAGES; ++done) {
            if (rail == 0 && done == MESSAGES / 2) {
                puts("halfway");
                getchar();
            }
            numbers[done] = done + 1;
            CHECK(rdma_post_write(id, NULL, &numbers[done], sizeof done, mr, 0,
                                  target.address + (done * sizeof done), target.rkey) == 0);
            if (next_completion(id->send_cq).status != IBV_WC_SUCCESS) {
                break;
            }
        }
        if (done == MESSAGES) {
            memset(numbers, 0, sizeof numbers);
            CHECK(rdma_post_read(id, NULL, numbers, sizeof numbers, mr, 0, target.address,
                                 target.rkey) == 0);
            CHECK(next_completion(id->send_cq).status == IBV_WC_SUCCESS);
        }
        printf("%u written after %s\n", done, device_of(id));
        CHECK(rdma_dereg_mr(mr) == 0);
        rdma_destroy_ep(id);
    }
    for (uint32_t index = 0; index < MESSAGES; ++index) {
        CHECK(numbers[index] == index + 1);
    }
}

int main(int argc, char** argv) {
    setvbuf(stdout, NULL, _IOLBF, 0);
    CHECK(channel = rdma_create_event_channel());
    if (argc == 4) {
        (strcmp(argv[1], "place") == 0 ? place : fail_over)(argv + 2);
    } else {
        serve();
    }
    rdma_destroy_event_channel(channel);
    return 0;
}
