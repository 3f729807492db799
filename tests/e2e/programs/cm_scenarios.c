/* usage: cm_scenarios NAME [COUNT]. Plays both ends of rdma_cm connections on 127.0.0.1. */
#include "common.h"

#include <arpa/inet.h>
#include <dirent.h>
#include <fcntl.h>
#include <malloc.h>
#include <poll.h>
#include <pthread.h>
#include <rdma/rdma_cma.h>
#include <rdma/rdma_verbs.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MESSAGES = 16, MESSAGE_BYTES = 256 };

struct end {
    struct rdma_cm_id* id;
    struct ibv_pd* own_pd;
    struct ibv_cq* cq;
    struct ibv_mr* mr;
    unsigned char buffer[MESSAGES][MESSAGE_BYTES];
};

static struct sockaddr_in service;
static struct rdma_event_channel* server;
static struct rdma_event_channel* client;
static struct rdma_cm_id* listener;
static struct ibv_pd* shared_pd;
static struct end active, passive;
static int count = 1;

static int is_readable(int fd) {
    struct pollfd wanted = {.fd = fd, .events = POLLIN};
    return poll(&wanted, 1, 0) == 1;
}

/* TIMEWAIT_EXIT comes when it likes. */
static struct rdma_cm_id* expect(struct rdma_event_channel* channel, enum rdma_cm_event_type type) {
    for (;;) {
        struct rdma_cm_event* event = NULL;
        CHECK(rdma_get_cm_event(channel, &event) == 0);
        const struct rdma_cm_event seen = *event;
        CHECK(rdma_ack_cm_event(event) == 0);
        if (seen.event == type) {
            return seen.id;
        }
        if (seen.event != RDMA_CM_EVENT_TIMEWAIT_EXIT) {
            fprintf(stderr, "%s in place of %s\n", rdma_event_str(seen.event),
                    rdma_event_str(type));
            exit(1);
        }
    }
}

static struct rdma_cm_id* new_id(struct rdma_event_channel* channel) {
    struct rdma_cm_id* id = NULL;
    CHECK(rdma_create_id(channel, &id, NULL, RDMA_PS_TCP) == 0);
    return id;
}

static struct rdma_cm_id* resolving(struct rdma_event_channel* channel) {
    struct rdma_cm_id* id = new_id(channel);
    CHECK(rdma_resolve_addr(id, NULL, (struct sockaddr*)&service, 1000) == 0);
    return id;
}

static void listen_on(struct rdma_event_channel* channel) {
    listener = new_id(channel);
    CHECK(rdma_bind_addr(listener, (struct sockaddr*)&service) == 0);
    CHECK(rdma_listen(listener, 0) == 0);
}

static void equip(struct end* end, struct rdma_cm_id* id) {
    memset(end, 0, sizeof *end);
    end->id = id;
    CHECK(shared_pd || (end->own_pd = ibv_alloc_pd(id->verbs)));
    CHECK(end->cq = ibv_create_cq(id->verbs, MESSAGES, NULL, NULL, 0));
    struct ibv_qp_init_attr init = {.send_cq = end->cq,
                                    .recv_cq = end->cq,
                                    .cap = {MESSAGES, MESSAGES, 1, 1, 0},
                                    .qp_type = IBV_QPT_RC,
                                    .sq_sig_all = 1};
    CHECK(rdma_create_qp(id, shared_pd ? shared_pd : end->own_pd, &init) == 0);
    CHECK(end->mr = rdma_reg_msgs(id, end->buffer, sizeof end->buffer));
}

static void dismantle(struct end* end) {
    CHECK(rdma_dereg_mr(end->mr) == 0);
    rdma_destroy_qp(end->id);
    CHECK(ibv_destroy_cq(end->cq) == 0);
    CHECK(!end->own_pd || ibv_dealloc_pd(end->own_pd) == 0);
    CHECK(rdma_destroy_id(end->id) == 0);
}

static void post_receives(struct end* end, int messages) {
    for (int i = 0; i < messages; ++i) {
        CHECK(rdma_post_recv(end->id, NULL, end->buffer[i], MESSAGE_BYTES, end->mr) == 0);
    }
}

static void send_messages(struct end* end, int messages, int fill) {
    for (int i = 0; i < messages; ++i) {
        memset(end->buffer[i], fill, MESSAGE_BYTES);
        CHECK(rdma_post_send(end->id, NULL, end->buffer[i], MESSAGE_BYTES, end->mr, 0) == 0);
    }
}

static void exchange(int fill) {
    post_receives(&passive, 1);
    send_messages(&active, 1, fill);
    CHECK(next_completion(active.cq).status == IBV_WC_SUCCESS);
    CHECK(next_completion(passive.cq).status == IBV_WC_SUCCESS);
    CHECK(memcmp(active.buffer[0], passive.buffer[0], MESSAGE_BYTES) == 0);
}

static void dial(void) {
    struct rdma_cm_id* id = resolving(client);
    expect(client, RDMA_CM_EVENT_ADDR_RESOLVED);
    CHECK(rdma_resolve_route(id, 1000) == 0);
    expect(client, RDMA_CM_EVENT_ROUTE_RESOLVED);
    equip(&active, id);
    CHECK(rdma_connect(id, NULL) == 0);
}

static void answer(int receives) {
    equip(&passive, expect(server, RDMA_CM_EVENT_CONNECT_REQUEST));
    post_receives(&passive, receives);
    CHECK(rdma_accept(passive.id, NULL) == 0);
}

static void connect_pair(void) {
    dial();
    answer(0);
    expect(client, RDMA_CM_EVENT_ESTABLISHED);
    expect(server, RDMA_CM_EVENT_ESTABLISHED);
}

static void disconnect_pair(void) {
    CHECK(rdma_disconnect(active.id) == 0);
    expect(server, RDMA_CM_EVENT_DISCONNECTED);
    expect(client, RDMA_CM_EVENT_DISCONNECTED);
    dismantle(&active);
    dismantle(&passive);
}

static void reap(pid_t child) {
    int status = 0;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
}

static void pollable(void) {
    struct rdma_cm_event* event = NULL;
    CHECK(fcntl(client->fd, F_SETFL, O_NONBLOCK) == 0);
    CHECK(rdma_get_cm_event(client, &event) == -1 && errno == EAGAIN);
    resolving(client);
    struct rdma_cm_id* second = resolving(client);
    expect(client, RDMA_CM_EVENT_ADDR_RESOLVED);
    CHECK(is_readable(client->fd));
    CHECK(rdma_destroy_id(second) == 0);
    CHECK(!is_readable(client->fd));
}

static void migrate(void) {
    struct rdma_cm_id* id = resolving(client);
    expect(client, RDMA_CM_EVENT_ADDR_RESOLVED);
    CHECK(rdma_resolve_route(id, 1000) == 0);
    CHECK(rdma_migrate_id(id, server) == 0);
    CHECK(!is_readable(client->fd) && is_readable(server->fd));
    CHECK(expect(server, RDMA_CM_EVENT_ROUTE_RESOLVED) == id);
    CHECK(rdma_destroy_id(id) == 0);
}

static atomic_int acknowledged;

static void* acknowledge_late(void* event) {
    usleep(100000);
    acknowledged = 1;
    rdma_ack_cm_event(event);
    return NULL;
}

static void unacknowledged(void) {
    struct rdma_cm_id* id = resolving(client);
    struct rdma_cm_event* event = NULL;
    pthread_t thread;
    CHECK(rdma_get_cm_event(client, &event) == 0);
    CHECK(pthread_create(&thread, NULL, acknowledge_late, event) == 0);
    CHECK(rdma_destroy_id(id) == 0 && acknowledged);
    CHECK(pthread_join(thread, NULL) == 0);
}

static void ignore_signal(int number) {
    (void)number;
}

static void interrupt(void) {
    struct rdma_cm_event* event = NULL;
    const struct sigaction action = {.sa_handler = ignore_signal};
    const struct itimerval often = {{0, 20000}, {0, 20000}};
    CHECK(sigaction(SIGALRM, &action, NULL) == 0 && setitimer(ITIMER_REAL, &often, NULL) == 0);
    CHECK(rdma_get_cm_event(client, &event) == -1 && errno == EINTR);
}

static atomic_int handled;

static void count_signal(int number) {
    (void)number;
    ++handled;
}

static void* signal_then_resolve(void* waiter) {
    for (int sent = 1; sent <= 20; ++sent) {
        CHECK(pthread_kill(*(pthread_t*)waiter, SIGUSR1) == 0);
        do {
            usleep(1000);
        } while (handled < sent);
    }
    resolving(client);
    return NULL;
}

static void restart(void) {
    const struct sigaction restarting = {.sa_handler = count_signal, .sa_flags = SA_RESTART};
    const struct sigaction interrupting = {.sa_handler = ignore_signal};
    CHECK(sigaction(SIGUSR1, &restarting, NULL) == 0);
    CHECK(sigaction(SIGINT, &interrupting, NULL) == 0);
    pthread_t waiter = pthread_self();
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, signal_then_resolve, &waiter) == 0);
    expect(client, RDMA_CM_EVENT_ADDR_RESOLVED);
    CHECK(pthread_join(thread, NULL) == 0);
    interrupt();
}

static atomic_int taken;

static void* take_events(void* unused) {
    for (;; ++taken) {
        expect(client, RDMA_CM_EVENT_ADDR_RESOLVED);
    }
    return unused;
}

static void threads(void) {
    pthread_t waiters[3];
    for (int i = 0; i < 3; ++i) {
        CHECK(pthread_create(&waiters[i], NULL, take_events, NULL) == 0);
    }
    for (int i = 0; i < 100; ++i) {
        resolving(client);
    }
    while (taken < 100) {
        usleep(1000);
    }
    for (int i = 0; i < 3; ++i) {
        void* result = NULL;
        CHECK(pthread_cancel(waiters[i]) == 0 && pthread_join(waiters[i], &result) == 0);
        CHECK(result == PTHREAD_CANCELED);
    }
    connect_pair();
}

static void duplicate(void) {
    const int original = server->fd;
    CHECK((server->fd = dup(original)) >= 0 && close(original) == 0);
    connect_pair();
    rdma_destroy_event_channel(server);
    expect(client, RDMA_CM_EVENT_DISCONNECTED);
    listen_on(client);
}

static void forked(void) {
    connect_pair();
    const pid_t child = fork();
    if (child == 0) {
        struct rdma_cm_id* refused = NULL;
        CHECK(rdma_create_id(client, &refused, NULL, RDMA_PS_TCP) == -1 && errno == EACCES);
        dismantle(&active);
        CHECK(rdma_destroy_id(listener) == 0);
        rdma_destroy_event_channel(client);
        CHECK((client = rdma_create_event_channel()) && (server = rdma_create_event_channel()));
        service.sin_port = htons(7175);
        listen_on(server);
        connect_pair();
        exchange(1);
        exit(0);
    }
    reap(child);
    CHECK(system("true") == 0);
    exchange(2);
    CHECK(!is_readable(server->fd));
    disconnect_pair();
    connect_pair();
}

/* The victim's own child keeps its descriptors open. */
static void killed(void) {
    const pid_t victim = fork();
    if (victim == 0) {
        CHECK(client = rdma_create_event_channel());
        dial();
        service.sin_port = htons(7175);
        listen_on(client);
        if (fork() == 0) {
            sleep(5);
            _exit(0);
        }
        expect(client, RDMA_CM_EVENT_ESTABLISHED);
        pause();
    }
    answer(0);
    expect(server, RDMA_CM_EVENT_ESTABLISHED);
    CHECK(kill(victim, SIGKILL) == 0 && waitpid(victim, NULL, 0) == victim);
    service.sin_port = htons(7175);
    listen_on(client);
    expect(server, RDMA_CM_EVENT_DISCONNECTED);
}

/* The sender does not wait for its completions, nor does the receiver poll before the event. */
static void last_data(void) {
    const pid_t sender = fork();
    if (sender == 0) {
        rdma_destroy_event_channel(client);
        CHECK(client = rdma_create_event_channel());
        for (int round = 0; round < count; ++round) {
            dial();
            expect(client, RDMA_CM_EVENT_ESTABLISHED);
            send_messages(&active, MESSAGES / 2, round);
            CHECK(rdma_disconnect(active.id) == 0);
            dismantle(&active);
        }
        exit(0);
    }
    for (int round = 0; round < count; ++round) {
        struct ibv_wc done[MESSAGES];
        answer(MESSAGES / 2);
        expect(server, RDMA_CM_EVENT_ESTABLISHED);
        expect(server, RDMA_CM_EVENT_DISCONNECTED);
        CHECK(passive.buffer[MESSAGES / 2 - 1][MESSAGE_BYTES - 1] == (unsigned char)round);
        CHECK(ibv_poll_cq(passive.cq, MESSAGES, done) == MESSAGES / 2);
        dismantle(&passive);
    }
    reap(sender);
}

static void removal(void) {
    struct rdma_cm_event* event = NULL;
    connect_pair();
    puts("connected");
    fflush(stdout);
    CHECK(expect(client, RDMA_CM_EVENT_DEVICE_REMOVAL) == active.id);
    CHECK(expect(server, RDMA_CM_EVENT_DEVICE_REMOVAL) !=
          expect(server, RDMA_CM_EVENT_DEVICE_REMOVAL));
    CHECK(!is_readable(server->fd) && fcntl(server->fd, F_SETFL, O_NONBLOCK) == 0);
    CHECK(rdma_get_cm_event(server, &event) == -1 && errno == EAGAIN);
    dismantle(&active);
    dismantle(&passive);

    /* The channels serve the next device, beside an ID of the one that is gone. */
    struct rdma_cm_id* old_listener = listener;
    CHECK(fcntl(server->fd, F_SETFL, 0) == 0);
    rdma_free_devices(rdma_get_devices(NULL));
    listen_on(server);
    connect_pair();
    exchange(1);
    CHECK(rdma_destroy_id(old_listener) == 0);
    disconnect_pair();
    CHECK(rdma_destroy_id(listener) == 0);
    rdma_destroy_event_channel(server);
    rdma_destroy_event_channel(client);
}

/* Waits for the end of its input with one connection established, and a request not yet taken. */
static void pause_halfway(void) {
    static struct end first[2];
    connect_pair();
    first[0] = active;
    first[1] = passive;
    dial();
    CHECK(poll(&(struct pollfd){.fd = server->fd, .events = POLLIN}, 1, -1) == 1);
    puts("halfway");
    fflush(stdout);
    while (getchar() != EOF) {
    }

    CHECK(rdma_bind_addr(new_id(client), (struct sockaddr*)&service) == -1 && errno == EADDRINUSE);
    answer(0);
    expect(client, RDMA_CM_EVENT_ESTABLISHED);
    expect(server, RDMA_CM_EVENT_ESTABLISHED);
    exchange(1);
    disconnect_pair();
    active = first[0];
    passive = first[1];
    exchange(2);
    disconnect_pair();
    connect_pair();
}

static void outlive_peer(void) {
    const pid_t peer = fork();
    if (peer == 0) {
        CHECK(client = rdma_create_event_channel());
        dial();
        expect(client, RDMA_CM_EVENT_ESTABLISHED);
        pause();
    }
    answer(0);
    expect(server, RDMA_CM_EVENT_ESTABLISHED);
    printf("peer %d\n", peer);
    fflush(stdout);
    expect(server, RDMA_CM_EVENT_DISCONNECTED);
}

static int count_descriptors(void) {
    int open_ones = 0;
    for (int fd = 0; fd < sysconf(_SC_OPEN_MAX) && fd < 1 << 16; ++fd) {
        open_ones += syscall(SYS_fcntl, fd, F_GETFD) >= 0;
    }
    return open_ones;
}

static void one_descriptor(void) {
    const int before = count_descriptors();
    struct rdma_event_channel* channels[20];
    for (int i = 0; i < 20; ++i) {
        CHECK(channels[i] = rdma_create_event_channel());
        struct pollfd idle = {.fd = channels[i]->fd, .events = POLLIN | POLLOUT};
        CHECK(poll(&idle, 1, 0) == 0);
    }
    CHECK(count_descriptors() == before + 20);
    for (int i = 0; i < 20; ++i) {
        rdma_destroy_event_channel(channels[i]);
    }
    CHECK(count_descriptors() == before);
}

static void one_pd(void) {
    static struct end ends[32][2];
    CHECK(shared_pd = ibv_alloc_pd(listener->verbs));
    for (int i = 0; i < 32; ++i) {
        connect_pair();
        exchange(i);
        ends[i][0] = active;
        ends[i][1] = passive;
    }
    for (int i = 0; i < 32; ++i) {
        CHECK(ibv_dealloc_pd(shared_pd) == EBUSY);
        active = ends[i][0];
        passive = ends[i][1];
        disconnect_pair();
    }
    CHECK(ibv_dealloc_pd(shared_pd) == 0);
}

static int open_descriptors(void) {
    DIR* folder = opendir("/proc/self/fd");
    int found = 0;
    CHECK(folder);
    while (readdir(folder)) {
        ++found;
    }
    closedir(folder);
    return found;
}

/* Says what it holds after a tenth of the cycles and after all, then waits for its input to end. */
static void cycles(void) {
    for (int cycle = 1; cycle <= count; ++cycle) {
        connect_pair();
        exchange(cycle);
        disconnect_pair();
        if (cycle == count / 10 || cycle == count) {
            printf("%d cycles: %zu bytes, %d descriptors\n", cycle, mallinfo2().uordblks,
                   open_descriptors());
            fflush(stdout);
        }
    }
    getchar();
}

int main(int argc, char** argv) {
    static const struct {
        const char* name;
        void (*play)(void);
    } scenarios[] = {
        {"pollable", pollable},
        {"migrate", migrate},
        {"unacknowledged", unacknowledged},
        {"interrupt", interrupt},
        {"restart", restart},
        {"threads", threads},
        {"duplicate", duplicate},
        {"forked", forked},
        {"killed", killed},
        {"last-data", last_data},
        {"removal", removal},
        {"one-pd", one_pd},
        {"cycles", cycles},
        {"pause-halfway", pause_halfway},
        {"outlive-peer", outlive_peer},
        {"one-descriptor", one_descriptor},
    };
    CHECK(argc > 1);
    count = argc > 2 ? atoi(argv[2]) : 1;
    service = (struct sockaddr_in){AF_INET, htons(7174), {htonl(INADDR_LOOPBACK)}, {0}};
    CHECK((server = rdma_create_event_channel()) && (client = rdma_create_event_channel()));
    listen_on(server);
    for (size_t i = 0; i < sizeof scenarios / sizeof *scenarios; ++i) {
        if (strcmp(argv[1], scenarios[i].name) == 0) {
            scenarios[i].play();
            return 0;
        }
    }
    return 2;
}
