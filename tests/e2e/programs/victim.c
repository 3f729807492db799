/* A correct program for faults to befall. Its argument says what it does meanwhile. */
#include "two_processes.h"

/* Two processes send each other messages, and check every byte. */
static void exchange(void) {
    static struct end end;
    fork_and_connect(&end);
    for (int round = 0; round < 200; ++round) {
        if ((round % 2 == 0) == (end.child == 0)) {
            send_and_complete(&end.loop, (unsigned char)round);
        } else {
            post_receive(&end.loop);
            complete_receive(&end.loop, (unsigned char)round);
        }
        meet(&end);
    }
    if (end.child != 0) {
        await_child(&end);
    }
}

static void allocate(void) {
    struct ibv_context* context = open_device();
    for (int count = 0; count < 3; ++count) {
        puts(ibv_alloc_pd(context) ? "made" : strerror(errno));
    }
}

/* Prints each asynchronous event, until its QP fails. */
static void watch(void) {
    static struct loop loop;
    open_loop(&loop);
    post_receive(&loop);
    printf("qp %#x\n", loop.qp[0]->qp_num);
    struct ibv_async_event event;
    do {
        fflush(stdout);
        CHECK(ibv_get_async_event(loop.context, &event) == 0);
        puts(ibv_event_type_str(event.event_type));
        ibv_ack_async_event(&event);
    } while (event.event_type != IBV_EVENT_QP_FATAL);
    CHECK(event.element.qp == loop.qp[0]);
    CHECK(next_completion(loop.cq).status == IBV_WC_WR_FLUSH_ERR);
}

int main(int argc, char** argv) {
    CHECK(argc == 2);
    if (strcmp(argv[1], "exchange") == 0) {
        exchange();
    } else if (strcmp(argv[1], "allocate") == 0) {
        allocate();
    } else {
        watch();
    }
    return 0;
}
