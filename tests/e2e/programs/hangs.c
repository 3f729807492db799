/* usage: hangs NAME. Hangs in one classic way, or waits in a healthy one, for `urxe why`.
 * It prints "waiting" first. The parent of two processes is the one that is asked about. */
#include "common.h"

#include <arpa/inet.h>
#include <poll.h>
#include <pthread.h>
#include <rdma/rdma_cma.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/select.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { QKEY = 0x11 };

static struct ibv_context* context;
static struct ibv_pd* pd;
static struct ibv_comp_channel* channel;
static struct ibv_cq* cq;
static struct ibv_mr* mr;
static char buffer[128];

static pid_t child;           /* 0 in the child */
static int other_socket = -1; /* to the other process */

static struct rdma_event_channel* cm;

/* Verbs */

static void open_queues(struct ibv_context* opened) {
    context = opened;
    CHECK(pd = ibv_alloc_pd(context));
    CHECK(channel = ibv_create_comp_channel(context));
    CHECK(cq = ibv_create_cq(context, 16, NULL, channel, 0));
    CHECK(mr = ibv_reg_mr(pd, buffer, sizeof buffer,
                          IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE));
}

static struct ibv_qp_init_attr qp_with(struct ibv_cq* recv_cq, struct ibv_srq* srq) {
    return (struct ibv_qp_init_attr){
        .send_cq = cq,
        .recv_cq = recv_cq,
        .srq = srq,
        .cap = {.max_send_wr = 8, .max_recv_wr = 8, .max_send_sge = 1, .max_recv_sge = 1},
        .qp_type = IBV_QPT_RC,
    };
}

static struct ibv_qp* create_qp(struct ibv_cq* recv_cq, struct ibv_srq* srq) {
    struct ibv_qp_init_attr init = qp_with(recv_cq, srq);
    struct ibv_qp* qp = ibv_create_qp(pd, &init);
    CHECK(qp);
    return qp;
}

static struct ibv_qp* connect_to_itself(struct ibv_qp* qp) {
    connect_qp(qp, qp->qp_num);
    return qp;
}

static struct ibv_qp* open_alone(void) {
    open_queues(open_device());
    return connect_to_itself(create_qp(cq, NULL));
}

static void post(struct ibv_qp* qp, enum ibv_wr_opcode opcode, unsigned flags) {
    struct ibv_sge source = {(uintptr_t)buffer, 8, mr->lkey};
    struct ibv_send_wr request = {.wr_id = 1,
                                  .sg_list = &source,
                                  .num_sge = 1,
                                  .opcode = opcode,
                                  .send_flags = flags,
                                  .wr.rdma = {(uintptr_t)buffer + 16, mr->rkey}};
    struct ibv_send_wr* refused = NULL;
    CHECK(ibv_post_send(qp, &request, &refused) == 0);
}

static void post_receive(struct ibv_qp* qp) {
    struct ibv_sge target = {(uintptr_t)buffer + 64, 64, mr->lkey};
    struct ibv_recv_wr request = {.sg_list = &target, .num_sge = 1};
    struct ibv_recv_wr* refused = NULL;
    CHECK(ibv_post_recv(qp, &request, &refused) == 0);
}

static void arm(int solicited_only) {
    CHECK(ibv_req_notify_cq(cq, solicited_only) == 0);
}

static void take_event(void) {
    struct ibv_cq* raised = NULL;
    void* user = NULL;
    CHECK(ibv_get_cq_event(channel, &raised, &user) == 0);
}

/* Returns once the completion of a write lies in `cq`: a receive behind it has completed. */
static void complete_write_unseen(void) {
    open_queues(open_device());
    struct ibv_cq* receives = ibv_create_cq(context, 16, NULL, NULL, 0);
    CHECK(receives);
    struct ibv_qp* qp = connect_to_itself(create_qp(receives, NULL));
    post(qp, IBV_WR_RDMA_WRITE, IBV_SEND_SIGNALED);
    for (int round = 0; round < 2; ++round) {
        post_receive(qp);
        post(qp, IBV_WR_SEND, 0);
        next_completion(receives);
    }
}

/* The ways to wait */

static void announce(void) {
    if (child != 0 || other_socket < 0) {
        CHECK(puts("waiting") >= 0 && fflush(stdout) == 0);
    }
}

static void sleep_on_channel(void) {
    announce();
    take_event();
}

/* With a pause, so that many of these can run at once. */
static void keep_polling(void) {
    announce();
    for (struct ibv_wc completion; ibv_poll_cq(cq, 1, &completion) == 0;) {
        usleep(5000);
    }
}

static void do_nothing(void) {
    announce();
    pause();
}

/* Two processes */

static void split(void) {
    int sockets[2];
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) == 0);
    CHECK((child = fork()) >= 0);
    CHECK(child != 0 || prctl(PR_SET_PDEATHSIG, SIGKILL) == 0);
    other_socket = sockets[child == 0];
}

static uint32_t swap(uint32_t value) {
    CHECK(write(other_socket, &value, sizeof value) == sizeof value);
    CHECK(read(other_socket, &value, sizeof value) == sizeof value);
    return value;
}

/* With timeout 0, so that a request that gets no answer never fails. */
static struct ibv_qp* connect_two(bool is_child_ready, uint32_t child_psn) {
    split();
    open_queues(open_device());
    struct ibv_qp* qp = create_qp(cq, NULL);
    struct ibv_qp_attr attributes = connection_to(swap(qp->qp_num));
    attributes.timeout = 0;
    attributes.rq_psn = child == 0 ? child_psn : 0;
    CHECK((child == 0 && !is_child_ready) || bring_up(qp, attributes));
    swap(0);
    return qp;
}

static struct ibv_qp* connect_to_idle_child(bool is_ready, uint32_t psn) {
    struct ibv_qp* qp = connect_two(is_ready, psn);
    if (child == 0) {
        do_nothing();
    }
    return qp;
}

static void signal_child(int signal) {
    CHECK(kill(child, signal) == 0 && waitpid(child, NULL, WUNTRACED) == child);
}

/* Each process has a UD QP with two receives. */
static struct ibv_qp* open_two_for_datagrams(void) {
    split();
    open_queues(open_device());
    struct ibv_qp_init_attr init = qp_with(cq, NULL);
    init.qp_type = IBV_QPT_UD;
    struct ibv_qp* qp = ibv_create_qp(pd, &init);
    const struct ibv_qp_attr attr = {.port_num = 1, .qkey = QKEY};
    CHECK(qp && enter_state(qp, IBV_QPS_INIT, attr, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY));
    CHECK(enter_state(qp, IBV_QPS_RTR, attr, 0) &&
          enter_state(qp, IBV_QPS_RTS, attr, IBV_QP_SQ_PSN));
    post_receive(qp);
    post_receive(qp);
    return qp;
}

static void send_datagram(struct ibv_qp* qp, uint32_t destination) {
    struct ibv_ah_attr route = connection_to(destination).ah_attr;
    CHECK(ibv_query_gid(context, 1, 0, &route.grh.dgid) == 0);
    struct ibv_send_wr request = {.opcode = IBV_WR_SEND,
                                  .send_flags = IBV_SEND_SIGNALED,
                                  .wr.ud = {ibv_create_ah(pd, &route), destination, QKEY}};
    struct ibv_send_wr* refused = NULL;
    CHECK(request.wr.ud.ah && ibv_post_send(qp, &request, &refused) == 0);
    CHECK(next_completion(cq).status == IBV_WC_SUCCESS);
}

/* The child sends one, and the parent has polled it when this returns. */
static void pass_datagram(void) {
    struct ibv_qp* qp = open_two_for_datagrams();
    const uint32_t peer = swap(qp->qp_num);
    if (child == 0) {
        send_datagram(qp, peer);
    } else {
        CHECK(next_completion(cq).status == IBV_WC_SUCCESS);
    }
}

static int connect_two_by_tcp(void) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    struct sockaddr* name = (struct sockaddr*)&address;
    socklen_t size = sizeof address;
    const int own = socket(AF_INET, SOCK_STREAM, 0);
    if (child == 0) {
        address.sin_port = (uint16_t)swap(0);
        CHECK(connect(own, name, size) == 0);
        return own;
    }
    CHECK(bind(own, name, size) == 0 && listen(own, 1) == 0 && getsockname(own, name, &size) == 0);
    swap(address.sin_port);
    return accept(own, NULL, NULL);
}

/* rdma_cm */

static struct rdma_cm_event* next_event(enum rdma_cm_event_type type) {
    struct rdma_cm_event* event = NULL;
    CHECK(rdma_get_cm_event(cm, &event) == 0 && event->event == type);
    return event;
}

static void expect(enum rdma_cm_event_type type) {
    CHECK(rdma_ack_cm_event(next_event(type)) == 0);
}

static struct rdma_cm_id* bound_id(void) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    struct rdma_cm_id* id = NULL;
    CHECK(cm = rdma_create_event_channel());
    CHECK(rdma_create_id(cm, &id, NULL, RDMA_PS_TCP) == 0);
    CHECK(rdma_bind_addr(id, (struct sockaddr*)&address) == 0);
    return id;
}

static void resolve_address(struct rdma_cm_id* id, uint16_t port) {
    struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = port, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    CHECK(rdma_resolve_addr(id, NULL, (struct sockaddr*)&address, 1000) == 0);
}

static void give_qp(struct rdma_cm_id* id) {
    open_queues(id->verbs);
    struct ibv_qp_init_attr init = qp_with(cq, NULL);
    CHECK(rdma_create_qp(id, pd, &init) == 0);
}

/* The one that is not the server has sent its request when this returns. */
static struct rdma_cm_id* request_connection(bool is_child_server) {
    split();
    struct rdma_cm_id* id = bound_id();
    if (is_child_server == (child == 0)) {
        CHECK(rdma_listen(id, 1) == 0);
        swap(rdma_get_src_port(id));
        return id;
    }
    resolve_address(id, (uint16_t)swap(0));
    expect(RDMA_CM_EVENT_ADDR_RESOLVED);
    CHECK(rdma_resolve_route(id, 1000) == 0);
    expect(RDMA_CM_EVENT_ROUTE_RESOLVED);
    give_qp(id);
    CHECK(rdma_connect(id, NULL) == 0);
    return id;
}

/* The parent is the server, and has a receive posted. */
static struct rdma_cm_id* establish(void) {
    struct rdma_cm_id* id = request_connection(false);
    if (child != 0) {
        struct rdma_cm_event* event = next_event(RDMA_CM_EVENT_CONNECT_REQUEST);
        id = event->id;
        CHECK(rdma_ack_cm_event(event) == 0);
        give_qp(id);
        post_receive(id->qp);
        CHECK(rdma_accept(id, NULL) == 0);
    }
    expect(RDMA_CM_EVENT_ESTABLISHED);
    return id;
}

static void sleep_on_cm(void) {
    announce();
    expect(RDMA_CM_EVENT_MULTICAST_JOIN);
}

/* Programs that hang */

static void never_armed(void) {
    post(open_alone(), IBV_WR_RDMA_WRITE, IBV_SEND_SIGNALED);
    sleep_on_channel();
}

static void not_armed_again(void) {
    struct ibv_qp* qp = open_alone();
    arm(0);
    post(qp, IBV_WR_RDMA_WRITE, IBV_SEND_SIGNALED);
    take_event();
    next_completion(cq);
    post(qp, IBV_WR_RDMA_WRITE, IBV_SEND_SIGNALED);
    struct epoll_event event = {.events = EPOLLIN};
    const int epoll = epoll_create1(0);
    CHECK(epoll_ctl(epoll, EPOLL_CTL_ADD, dup(channel->fd), &event) == 0);
    announce();
    while (epoll_wait(epoll, &event, 1, 200) == 0) {
    }
}

static void armed_late(void) {
    complete_write_unseen();
    arm(0);
    announce();
    poll(&(struct pollfd){.fd = channel->fd, .events = POLLIN}, 1, -1);
}

static void solicited_only(void) {
    struct ibv_qp* qp = open_alone();
    arm(1);
    post_receive(qp);
    post(qp, IBV_WR_SEND, 0);
    fd_set readable;
    FD_ZERO(&readable);
    FD_SET(channel->fd, &readable);
    announce();
    select(channel->fd + 1, &readable, NULL, NULL, NULL);
}

static void edge_triggered(void) {
    struct ibv_qp* qp = open_alone();
    struct epoll_event event = {.events = EPOLLIN | EPOLLET};
    const int epoll = epoll_create1(0);
    CHECK(epoll_ctl(epoll, EPOLL_CTL_ADD, channel->fd, &event) == 0);
    arm(0);
    post(qp, IBV_WR_RDMA_WRITE, IBV_SEND_SIGNALED);
    announce();
    while (epoll_wait(epoll, &event, 1, -1) == 1) {
    }
}

static void channel_without_cq(void) {
    open_alone();
    CHECK(channel = ibv_create_comp_channel(context));
    sleep_on_channel();
}

static void unsignalled(void) {
    post(open_alone(), IBV_WR_RDMA_WRITE, 0);
    keep_polling();
}

static void wrong_cq(void) {
    open_queues(open_device());
    struct ibv_cq* receives = ibv_create_cq(context, 16, NULL, NULL, 0);
    post(connect_to_itself(create_qp(receives, NULL)), IBV_WR_RDMA_WRITE, IBV_SEND_SIGNALED);
    cq = receives;
    keep_polling();
}

static void nothing_posted(void) {
    open_alone();
    arm(0);
    sleep_on_channel();
}

static void peer_without_receives(void) {
    post(connect_to_idle_child(true, 0), IBV_WR_SEND, IBV_SEND_SIGNALED);
    keep_polling();
}

static void empty_srq(void) {
    open_queues(open_device());
    struct ibv_srq_init_attr init = {.attr = {.max_wr = 4, .max_sge = 1}};
    struct ibv_srq* srq = ibv_create_srq(pd, &init);
    CHECK(srq);
    post(connect_to_itself(create_qp(cq, srq)), IBV_WR_RDMA_WRITE_WITH_IMM, IBV_SEND_SIGNALED);
    keep_polling();
}

static void peer_not_ready(void) {
    post(connect_to_idle_child(false, 0), IBV_WR_SEND, IBV_SEND_SIGNALED);
    keep_polling();
}

static void different_psns(void) {
    post(connect_to_idle_child(true, 0xff0000), IBV_WR_SEND, IBV_SEND_SIGNALED);
    keep_polling();
}

static void peer_stopped(void) {
    struct ibv_qp* qp = connect_to_idle_child(true, 0);
    signal_child(SIGSTOP);
    post(qp, IBV_WR_SEND, IBV_SEND_SIGNALED);
    keep_polling();
}

static void peer_gone(void) {
    post_receive(connect_to_idle_child(true, 0));
    signal_child(SIGKILL);
    keep_polling();
}

static void both_receive(void) {
    post_receive(connect_two(true, 0));
    arm(0);
    sleep_on_channel();
}

static void both_receive_datagrams(void) {
    pass_datagram();
    keep_polling();
}

static void datagram_to_nobody(void) {
    struct ibv_qp* qp = open_two_for_datagrams();
    const uint32_t peer = swap(qp->qp_num);
    if (child == 0) {
        do_nothing();
    }
    send_datagram(qp, peer ^ 1);
    keep_polling();
}

static void peer_at_tcp_barrier(void) {
    post_receive(connect_two(true, 0));
    const int barrier = connect_two_by_tcp();
    if (child == 0) {
        CHECK(read(barrier, buffer, 1) == 0);
        return;
    }
    keep_polling();
}

static void request_unread(void) {
    request_connection(true);
    child == 0 ? do_nothing() : sleep_on_cm();
}

static void request_unanswered(void) {
    request_connection(true);
    if (child == 0) {
        expect(RDMA_CM_EVENT_CONNECT_REQUEST);
    }
    sleep_on_cm();
}

static void not_listening(void) {
    bound_id();
    sleep_on_cm();
}

static void disconnect_unread(void) {
    struct rdma_cm_id* id = establish();
    if (child == 0) {
        CHECK(rdma_disconnect(id) == 0);
        do_nothing();
    }
    keep_polling();
}

static void cq_event_unacknowledged(void) {
    struct ibv_qp* qp = open_alone();
    arm(0);
    post(qp, IBV_WR_RDMA_WRITE, IBV_SEND_SIGNALED);
    take_event();
    CHECK(ibv_destroy_qp(qp) == 0);
    announce();
    ibv_destroy_cq(cq);
}

static void async_event_unacknowledged(void) {
    struct ibv_qp* qp = open_alone();
    const struct ibv_qp_attr drained = {.en_sqd_async_notify = 1};
    CHECK(enter_state(qp, IBV_QPS_SQD, drained, IBV_QP_EN_SQD_ASYNC_NOTIFY));
    struct ibv_async_event event;
    do {
        CHECK(ibv_get_async_event(context, &event) == 0);
    } while (event.event_type != IBV_EVENT_SQ_DRAINED);
    announce();
    ibv_destroy_qp(qp);
}

static void cm_event_unacknowledged(void) {
    struct rdma_cm_id* id = bound_id();
    resolve_address(id, htons(1));
    next_event(RDMA_CM_EVENT_ADDR_RESOLVED);
    announce();
    rdma_destroy_id(id);
}

/* Healthy programs */

static void idle_listener(void) {
    CHECK(rdma_listen(bound_id(), 1) == 0);
    sleep_on_cm();
}

static void* serve_completions(void* unused) {
    take_event();
    return unused;
}

static void idle_server(void) {
    establish();
    if (child == 0) {
        do_nothing();
    }
    arm(0);
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, serve_completions, NULL) == 0);
    sleep_on_cm();
}

static void* listen_idly(void* unused) {
    idle_listener();
    return unused;
}

static void idle_without_main(void) {
    pthread_t thread;
    context = open_device();
    CHECK(pthread_create(&thread, NULL, listen_idly, NULL) == 0);
    pthread_exit(NULL);
}

static void idle_poller(void) {
    post_receive(connect_to_idle_child(true, 0));
    keep_polling();
}

static void idle_datagram_server(void) {
    pass_datagram();
    child == 0 ? do_nothing() : keep_polling();
}

static void busy(void) {
    struct ibv_qp* qp = open_alone();
    announce();
    for (;;) {
        arm(0);
        post(qp, IBV_WR_RDMA_WRITE, IBV_SEND_SIGNALED);
        take_event();
        ibv_ack_cq_events(cq, 1);
        next_completion(cq);
        usleep(5000);
    }
}

int main(int argc, char** argv) {
#define CASE(name) {#name, name}
    static const struct {
        const char* name;
        void (*run)(void);
    } cases[] = {
        CASE(never_armed),
        CASE(not_armed_again),
        CASE(armed_late),
        CASE(solicited_only),
        CASE(edge_triggered),
        CASE(channel_without_cq),
        CASE(unsignalled),
        CASE(wrong_cq),
        CASE(nothing_posted),
        CASE(peer_without_receives),
        CASE(empty_srq),
        CASE(peer_not_ready),
        CASE(different_psns),
        CASE(peer_stopped),
        CASE(peer_gone),
        CASE(both_receive),
        CASE(both_receive_datagrams),
        CASE(datagram_to_nobody),
        CASE(peer_at_tcp_barrier),
        CASE(request_unread),
        CASE(request_unanswered),
        CASE(not_listening),
        CASE(disconnect_unread),
        CASE(cq_event_unacknowledged),
        CASE(async_event_unacknowledged),
        CASE(cm_event_unacknowledged),
        CASE(idle_listener),
        CASE(idle_server),
        CASE(idle_without_main),
        CASE(idle_poller),
        CASE(idle_datagram_server),
        CASE(busy),
    };
    for (size_t i = 0; argc == 2 && i < sizeof cases / sizeof *cases; ++i) {
        if (strcmp(argv[1], cases[i].name) == 0) {
            cases[i].run();
            fprintf(stderr, "the wait has ended\n");
            return 1;
        }
    }
    fprintf(stderr, "usage: hangs NAME\n");
    return 2;
}
