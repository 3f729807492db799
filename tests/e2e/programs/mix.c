/* usage: mix [OPTION...] SOCKET
 * Processes meet at a Unix socket, run a seeded mix of sends, writes, reads and atomics over RC,
 * and check every byte. Now they poll, and now they sleep on a completion channel.
 *
 *   -l PEERS   listen for this many; without it, join the listener
 *   -n COUNT   operations a round on each connection; by default, until the input ends
 *   -r ROUNDS  reconnect at once after each, with a reset QP and a new one in turn
 *   -d DEPTH   -s LARGEST   -m MTU   -t TIMEOUT   -g GID_INDEX   -S SEED
 *   -z any|full|mtu   the sizes
 *   -p MICROS  pause whenever there is nothing to do
 *   -b BYTES   shrink the device's socket buffers to this
 *   -q         only receive
 *   -k         the peer may die: always keep a request in flight, to learn of it
 *   -x         leave by _exit right after the last completion
 *
 * The status is 2 after wrong data. It is 3 if the connection broke, all work was completed, and
 * the device then worked again. */
#include "mix_lane.h"

#include <netinet/in.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

enum { STATUS_BROKEN = 3, MOST_LANES = 64, MOST_DESCRIPTORS = 1024 };

static struct {
    uint32_t peers, count, rounds, depth, largest, mtu, timeout, gid, seed, pause, buffer;
    enum sizes sizes;
    bool is_quiet, is_mortal, leaves_at_once;
} options = {.count = UINT32_MAX,
             .rounds = 1,
             .depth = 16,
             .largest = 100000,
             .mtu = 1024,
             .timeout = 18,
             .seed = 1};

static struct ibv_context* context;
static struct ibv_pd* pd;
static struct ibv_comp_channel* channel;
static struct ibv_cq* cq;
static struct ibv_mr* noise;
static struct lane lanes[MOST_LANES], *lanes_end = lanes;
static uint64_t dice, operations;
static double last_success;

#define FOR_EACH_LANE for (struct lane* lane = lanes; lane < lanes_end; ++lane)

static double seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static bool is_readable(int descriptor) {
    struct pollfd entry = {descriptor, POLLIN, 0};
    return poll(&entry, 1, 0) > 0;
}

static void close_all(void) {
    FOR_EACH_LANE {
        CHECK(!lane->qp || ibv_destroy_qp(lane->qp) == 0);
        if (lane->mr) {
            void* memory = lane->mr->addr;
            CHECK(ibv_dereg_mr(lane->mr) == 0);
            free(memory);
        }
    }
    CHECK(!noise || ibv_dereg_mr(noise) == 0);
    CHECK(!cq || ibv_destroy_cq(cq) == 0);
    CHECK(!channel || ibv_destroy_comp_channel(channel) == 0);
    CHECK(!pd || ibv_dealloc_pd(pd) == 0);
    CHECK(ibv_close_device(context) == 0);
}

static void start_again(const char* reason) {
    static struct loop loop;
    printf("broken: %s\n", reason);
    for (struct ibv_async_event event; is_readable(context->async_fd);) {
        CHECK(ibv_get_async_event(context, &event) == 0);
        printf("event: %s\n", ibv_event_type_str(event.event_type));
        ibv_ack_async_event(&event);
    }
    close_all();
    open_loop(&loop);
    transfer(&loop, 1);
    close_loop(&loop);
    exit(STATUS_BROKEN);
}

#define SURVIVE(condition) ((condition) ? (void)0 : start_again(#condition))

static void meet_peers(const char* path) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    const int own = socket(AF_UNIX, SOCK_SEQPACKET, 0);
    snprintf(address.sun_path, sizeof address.sun_path, "%s", path);
    if (options.peers == 0) {
        while (connect(own, (struct sockaddr*)&address, sizeof address) != 0) {
            CHECK(errno == ENOENT || errno == ECONNREFUSED);
            usleep(5000);
        }
        lanes_end++->socket = own;
        return;
    }
    CHECK(bind(own, (struct sockaddr*)&address, sizeof address) == 0);
    CHECK(listen(own, MOST_LANES) == 0);
    while (lanes_end < lanes + options.peers) {
        CHECK((lanes_end++->socket = accept(own, NULL, NULL)) >= 0);
    }
}

static void exchange(const struct lane* lane, const void* ours, void* theirs, size_t size) {
    SURVIVE(send(lane->socket, ours, size, MSG_NOSIGNAL) > 0 &&
            read(lane->socket, theirs, size) > 0);
}

static void wait_for_peers(void) {
    char token = 0;
    FOR_EACH_LANE {
        exchange(lane, &token, &token, 1);
    }
}

static void open_all(void) {
    static unsigned char* table;
    const int rights = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ |
                       IBV_ACCESS_REMOTE_ATOMIC;
    const size_t table_size = PLACES + options.largest;
    CHECK(table = make_noise(table_size));
    context = open_device();
    puts("open");
    SURVIVE(pd = ibv_alloc_pd(context));
    SURVIVE(channel = ibv_create_comp_channel(context));
    SURVIVE(cq = ibv_create_cq(context, 2 * (int)options.depth * (int)(lanes_end - lanes), NULL,
                               channel, 0));
    SURVIVE(noise = ibv_reg_mr(pd, table, table_size, IBV_ACCESS_REMOTE_READ));
    FOR_EACH_LANE {
        lane->depth = options.depth;
        lane->ours.largest = options.largest;
        const size_t size = slot_offset(lane, AREAS, 0);
        void* memory = calloc(1, size);
        CHECK(memory);
        SURVIVE(lane->mr = ibv_reg_mr(pd, memory, size, rights));
    }
}

static void renew_qp(struct lane* lane, bool by_reset) {
    struct ibv_qp_attr reset = {.qp_state = IBV_QPS_RESET};
    struct ibv_qp_init_attr init = {.send_cq = cq,
                                    .recv_cq = cq,
                                    .cap = {options.depth, options.depth, 1, 1, 0},
                                    .qp_type = IBV_QPT_RC};
    if (by_reset) {
        SURVIVE(ibv_modify_qp(lane->qp, &reset, IBV_QP_STATE) == 0);
    } else {
        CHECK(!lane->qp || ibv_destroy_qp(lane->qp) == 0);
        SURVIVE(lane->qp = ibv_create_qp(pd, &init));
    }
}

static void connect_lane(struct lane* lane) {
    /* PSNs start just short of where they wrap. */
    const struct card own = {lane->qp->qp_num,
                             0xffffff - roll(&dice, 4096),
                             lane->mr->rkey,
                             noise->rkey,
                             (uintptr_t)lane->mr->addr,
                             (uintptr_t)noise->addr,
                             roll(&dice, UINT32_MAX)};
    struct card peer;
    memset(lane->mr->addr, 0, sizeof(uint64_t));
    exchange(lane, &own, &peer, sizeof own);
    *lane = (struct lane){.socket = lane->socket,
                          .depth = options.depth,
                          .mtu = options.mtu,
                          .qp = lane->qp,
                          .mr = lane->mr,
                          .noise = noise,
                          .peer = peer,
                          .ours = make_plan(own.seed, options.sizes, options.largest),
                          .theirs = make_plan(peer.seed, options.sizes, options.largest),
                          .bytes_verified = lane->bytes_verified};

    struct ibv_qp_attr attr = connection_to(peer.qpn);
    attr.qp_access_flags |= IBV_ACCESS_REMOTE_ATOMIC;
    attr.path_mtu = (enum ibv_mtu)(__builtin_ctz(options.mtu) - 7);
    attr.sq_psn = own.psn;
    attr.rq_psn = peer.psn;
    attr.max_rd_atomic = attr.max_dest_rd_atomic = 16;
    attr.timeout = (uint8_t)options.timeout;
    attr.ah_attr.grh.sgid_index = (uint8_t)options.gid;
    SURVIVE(bring_up(lane->qp, attr));
    while (lane->receives_posted < options.depth) {
        SURVIVE(post_next_receive(lane) == 0);
    }
}

/* A host's limit on socket buffers is not a namespace's own, so a test cannot lower that. */
static void shrink_socket_buffers(void) {
    const int half = (int)options.buffer / 2; /* the kernel doubles it */
    for (int descriptor = 0; descriptor < MOST_DESCRIPTORS; ++descriptor) {
        int protocol = 0;
        socklen_t size = sizeof protocol;
        if (getsockopt(descriptor, SOL_SOCKET, SO_PROTOCOL, &protocol, &size) == 0 &&
            protocol == IPPROTO_UDP) {
            CHECK(setsockopt(descriptor, SOL_SOCKET, SO_RCVBUF, &half, sizeof half) == 0);
            CHECK(setsockopt(descriptor, SOL_SOCKET, SO_SNDBUF, &half, sizeof half) == 0);
            puts("shrunk");
        }
    }
}

static void fill(struct lane* lane, uint64_t count) {
    while (!lane->has_ended && lane->posted - lane->completed < lane->depth) {
        SURVIVE(post_next_step(lane, lane->posted >= count) == 0);
    }
    if (options.is_mortal && !lane->peer_has_ended && lane->posted == lane->completed) {
        SURVIVE(post_step(lane, (struct step){.opcode = IBV_WR_RDMA_WRITE}, 0) == 0);
    }
}

static struct ibv_wc await_completion(void) {
    struct ibv_wc completion;
    int found = ibv_poll_cq(cq, 1, &completion);
    if (found == 0 && options.pause > 0) {
        usleep(options.pause);
    }
    for (uint32_t polls = roll(&dice, 64); found == 0 && polls > 0; --polls) {
        found = ibv_poll_cq(cq, 1, &completion);
    }
    while (found == 0) {
        SURVIVE(ibv_req_notify_cq(cq, 0) == 0);
        if ((found = ibv_poll_cq(cq, 1, &completion)) == 0) {
            struct ibv_cq* source = NULL;
            void* unused = NULL;
            SURVIVE(ibv_get_cq_event(channel, &source, &unused) == 0);
            ibv_ack_cq_events(source, 1);
        }
    }
    CHECK(found == 1);
    return completion;
}

/* Every request of a QP that failed must complete. */
static void drain(const struct lane* lane, enum ibv_wc_status first_error) {
    printf("failed after %.0f ms\n", 1000 * (seconds() - last_success));
    while (lane->completed < lane->posted || lane->received < lane->receives_posted) {
        const struct ibv_wc completion = next_completion(cq);
        take_completion(&completion);
        first_error = first_error == IBV_WC_WR_FLUSH_ERR ? completion.status : first_error;
    }
    start_again(ibv_wc_status_str(first_error));
}

static bool is_done(void) {
    FOR_EACH_LANE {
        if (!has_finished(lane)) {
            return false;
        }
    }
    return true;
}

static void run_round(void) {
    const bool follows_input = options.count == UINT32_MAX;
    uint64_t count = options.is_quiet ? 0 : follows_input ? UINT64_MAX : options.count;
    last_success = seconds();
    FOR_EACH_LANE {
        fill(lane, count);
    }
    while (!is_done()) {
        const struct ibv_wc completion = await_completion();
        struct lane* lane = take_completion(&completion);
        if (completion.status != IBV_WC_SUCCESS) {
            drain(lane, completion.status);
        }
        last_success = seconds();
        if (++operations % 64 == 0 && follows_input && is_readable(STDIN_FILENO)) {
            count = 0;
        }
        SURVIVE(lane->receives_posted - lane->received == lane->depth ||
                post_next_receive(lane) == 0);
        fill(lane, count);
    }
}

static void parse(int argc, char** argv) {
    static const char letters[] = "lnrdsmtgSpb";
    uint32_t* const numbers[] = {&options.peers,   &options.count, &options.rounds,  &options.depth,
                                 &options.largest, &options.mtu,   &options.timeout, &options.gid,
                                 &options.seed,    &options.pause, &options.buffer};
    for (int letter; (letter = getopt(argc, argv, "l:n:r:d:s:m:t:g:S:p:b:z:qkx")) != -1;) {
        CHECK(letter != '?');
        if (strchr(letters, letter)) {
            *numbers[strchr(letters, letter) - letters] = (uint32_t)atol(optarg);
        } else if (letter == 'z') {
            options.sizes = *optarg == 'f' ? FULL_SIZE : *optarg == 'm' ? AROUND_MTU : ANY_SIZE;
        }
        options.is_quiet |= letter == 'q';
        options.is_mortal |= letter == 'k';
        options.leaves_at_once |= letter == 'x';
    }
    CHECK(optind == argc - 1 && options.peers <= MOST_LANES && options.depth <= MOST_DEPTH);
}

int main(int argc, char** argv) {
    setvbuf(stdout, NULL, _IOLBF, 0);
    parse(argc, argv);
    dice = 2 * (uint64_t)options.seed + (options.peers > 0);
    meet_peers(argv[optind]);
    puts("met");
    open_all();
    for (uint32_t round = 0; round < options.rounds; ++round) {
        FOR_EACH_LANE {
            renew_qp(lane, round % 2 == 1);
            connect_lane(lane);
        }
        if (options.buffer > 0) {
            shrink_socket_buffers();
        }
        wait_for_peers();
        if (round == 0) {
            puts("running");
        }
        run_round();
        if (options.leaves_at_once) {
            _exit(0);
        }
        wait_for_peers(); /* the last ACK may have been lost */
    }
    uint64_t bytes = 0;
    FOR_EACH_LANE {
        bytes += lane->bytes_verified;
    }
    printf("%llu completions, %llu bytes verified\n", (unsigned long long)operations,
           (unsigned long long)bytes);
    close_all();
    return 0;
}
