/* usage: storyteller NAME. Each function does a few known things, for a trace to tell. */
#include "common.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static struct loop loop;

static void post(uint64_t id, enum ibv_wr_opcode opcode, unsigned flags) {
    struct ibv_sge data = {(uintptr_t)loop.buffer[0], 64, loop.mr->lkey};
    struct ibv_send_wr request = {
        .wr_id = id,
        .sg_list = &data,
        .num_sge = 1,
        .opcode = opcode,
        .send_flags = flags,
        .wr.rdma = {(uintptr_t)loop.buffer[1], loop.mr->rkey},
    };
    struct ibv_send_wr* refused = NULL;
    CHECK(ibv_post_send(loop.qp[0], &request, &refused) == 0);
}

static void post_receive(uint64_t id) {
    struct ibv_sge target = {(uintptr_t)loop.buffer[1], 64, loop.mr->lkey};
    struct ibv_recv_wr request = {.wr_id = id, .sg_list = &target, .num_sge = 1};
    struct ibv_recv_wr* refused = NULL;
    CHECK(ibv_post_recv(loop.qp[1], &request, &refused) == 0);
}

static void message(void) {
    post_receive(0x21);
    post_receive(0x22); /* never used */
    post(0x11, IBV_WR_RDMA_WRITE, 0);
    post(0x12, IBV_WR_SEND, IBV_SEND_SIGNALED);
    next_completion(loop.cq);
    next_completion(loop.cq);
}

static void refusals(void) {
    struct ibv_send_wr third = {.wr_id = 3, .opcode = IBV_WR_RDMA_WRITE};
    struct ibv_send_wr second = {.wr_id = 2, .next = &third, .num_sge = 9999};
    struct ibv_send_wr first = {.wr_id = 1, .next = &second, .opcode = IBV_WR_RDMA_WRITE};
    struct ibv_send_wr* refused = NULL;
    struct ibv_flow_attr flow = {.size = sizeof flow, .port = 1};
    CHECK(ibv_post_send(loop.qp[0], &first, &refused) != 0 && refused == &second);
    CHECK(!ibv_create_cq(loop.context, 1 << 30, NULL, NULL, 0) && errno == EINVAL);
    CHECK(!ibv_create_flow(loop.qp[0], &flow) && errno == EOPNOTSUPP);
}

static void spin(void) {
    struct ibv_cq* other = ibv_create_cq(loop.context, 1, NULL, NULL, 0);
    struct ibv_wc completion;
    for (int i = 0; i < 1000; ++i) {
        CHECK(ibv_poll_cq(loop.cq, 1, &completion) == 0);
        CHECK(ibv_poll_cq(other, 1, &completion) == 0);
    }
    CHECK(ibv_destroy_cq(other) == 0);
}

static void crash(void) {
    struct ibv_wc completion;
    post_receive(0x21);
    for (int i = 0; i < 77; ++i) {
        CHECK(ibv_poll_cq(loop.cq, 1, &completion) == 0);
    }
    raise(SIGKILL);
}

static void hang(void) {
    struct ibv_async_event event;
    ibv_get_async_event(loop.context, &event);
}

static void bad_key(void) {
    struct ibv_async_event event;
    ++loop.mr->rkey;
    post(1, IBV_WR_RDMA_WRITE, 0);
    next_completion(loop.cq);
    CHECK(ibv_get_async_event(loop.context, &event) == 0);
    ibv_ack_async_event(&event);
}

static void* write_often(void* unused) {
    struct loop* own = malloc(sizeof *own);
    CHECK(own);
    open_loop(own);
    for (int i = 0; i < 100; ++i) {
        transfer(own, (unsigned char)i);
    }
    close_loop(own);
    free(own);
    return unused;
}

static void threads(void) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, write_often, NULL) == 0);
    write_often(NULL);
    CHECK(pthread_join(thread, NULL) == 0);
}

static void unused_pd(void) {
    struct ibv_pd* anything = (struct ibv_pd*)4096;
    CHECK(ibv_rereg_mr(loop.mr, IBV_REREG_MR_CHANGE_ACCESS, anything, NULL, 0, 0) == 0);
}

static void small_files(void) {
    CHECK(setrlimit(RLIMIT_FSIZE, &(struct rlimit){1024, 1024}) == 0);
}

/* Its run of polls spans a stop. */
static void interlude(void) {
    struct ibv_wc completion;
    CHECK(ibv_poll_cq(loop.cq, 1, &completion) == 0);
    raise(SIGSTOP);
    CHECK(ibv_poll_cq(loop.cq, 1, &completion) == 0);
}

static atomic_bool is_forking = true;

static void* arm_while_forking(void* unused) {
    while (is_forking) {
        CHECK(ibv_req_notify_cq(loop.cq, 0) == 0);
    }
    return unused;
}

static void forks(void) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, arm_while_forking, NULL) == 0);
    for (int i = 0; i < 400; ++i) {
        usleep(300); /* so that the fork finds the thread at any point of its call */
        if (fork() == 0) {
            _exit(localtime_r(&(time_t){0}, &(struct tm){0}) == NULL);
        }
        int status = 0;
        CHECK(wait(&status) > 0 && status == 0);
    }
    is_forking = false;
    CHECK(pthread_join(thread, NULL) == 0);
}

int main(int argc, char** argv) {
#define STORY(name) {#name, name}
    static const struct {
        const char* name;
        void (*tell)(void);
    } stories[] = {STORY(message),     STORY(refusals),  STORY(spin),    STORY(crash),
                   STORY(hang),        STORY(bad_key),   STORY(threads), STORY(unused_pd),
                   STORY(small_files), STORY(interlude), STORY(forks)};
    for (size_t i = 0; argc >= 2 && i < sizeof stories / sizeof *stories; ++i) {
        if (strcmp(argv[1], stories[i].name) == 0) {
            open_loop(&loop);
            stories[i].tell();
            close_loop(&loop);
            return 0;
        }
    }
    return 2;
}
