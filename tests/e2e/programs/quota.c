/* usage: quota CASE
 * Creates objects under the limits that each case names. Where it prints a line and waits for the
 * end of its input, the test looks at the device or does something to it. */
#include "common.h"

#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#define REFUSED(object) CHECK((errno = 0, !(object)) && errno == EAGAIN)

enum { KIB = 1024 };

static void say_and_wait(const char* line) {
    puts(line);
    fflush(stdout);
    while (getchar() != EOF) {
    }
}

static int exit_status_of(pid_t child) {
    int status = 0;
    CHECK(waitpid(child, &status, 0) == child);
    return status;
}

static struct ibv_ah* create_ah(struct ibv_pd* pd) {
    struct ibv_ah_attr attr = {.is_global = 1, .port_num = 1, .grh.hop_limit = 1};
    CHECK(ibv_query_gid(pd->context, 1, 0, &attr.grh.dgid) == 0);
    return ibv_create_ah(pd, &attr);
}

/* Any limit on pd. */
static void fill(void) {
    struct ibv_context* context = open_device();
    int count = 0;
    while (ibv_alloc_pd(context)) {
        ++count;
    }
    CHECK(errno == EAGAIN);
    printf("got %d\n", count);
    say_and_wait("full");
}

/* mr_mem=64K */
static void memory(void) {
    static char buffer[128 * KIB];
    struct ibv_pd* pd = ibv_alloc_pd(open_device());
    struct ibv_mr* mr = ibv_reg_mr(pd, buffer, 48 * KIB, 0);
    CHECK(mr);
    REFUSED(ibv_reg_mr(pd, buffer, 16 * KIB + 1, 0));
    CHECK(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_TRANSLATION, NULL, buffer, 64 * KIB, 0) == 0);
    REFUSED(ibv_reg_mr(pd, buffer, 1, 0));
    CHECK(ibv_reg_mr(pd, NULL, SIZE_MAX, IBV_ACCESS_ON_DEMAND));
    CHECK(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_TRANSLATION, NULL, buffer, 32 * KIB, 0) == 0);

    struct ibv_alloc_dm_attr size = {.length = 33 * KIB};
    struct ibv_dm* dm = ibv_alloc_dm(pd->context, &size);
    CHECK(dm);
    REFUSED(ibv_reg_dm_mr(pd, dm, 0, 33 * KIB, IBV_ACCESS_ZERO_BASED));
    CHECK(ibv_reg_dm_mr(pd, dm, 0, 32 * KIB, IBV_ACCESS_ZERO_BASED));
}

static void* alloc_pd(void* context) {
    return ibv_alloc_pd(context);
}

/* pd=3. The context keeps its account, whoever uses it and whatever group they are in by then. */
static void owner(void) {
    struct ibv_context* context = open_device();
    struct ibv_pd* first = ibv_alloc_pd(context);
    CHECK(first && setenv("URXE_CGROUP", "/elsewhere", 1) == 0);
    pthread_t thread;
    void* second = NULL;
    CHECK(pthread_create(&thread, NULL, alloc_pd, context) == 0);
    CHECK(pthread_join(thread, &second) == 0 && second);
    const pid_t child = fork();
    if (child == 0) {
        CHECK(ibv_alloc_pd(context));
        REFUSED(ibv_alloc_pd(context));
        raise(SIGKILL);
    }
    CHECK(WTERMSIG(exit_status_of(child)) == SIGKILL);
    CHECK(ibv_alloc_pd(context));
    REFUSED(ibv_alloc_pd(context));
    CHECK(ibv_dealloc_pd(second) == 0 && ibv_alloc_pd(context));
}

/* No limit. The broker is stopped meanwhile. */
static void create_alone(void) {
    static struct loop loop;
    open_loop(&loop);
    say_and_wait("open");
    for (int i = 0; i < 100; ++i) {
        struct ibv_ah* ah = create_ah(loop.pd);
        struct ibv_mr* mr = ibv_reg_mr(loop.pd, &loop, sizeof loop, 0);
        CHECK(ah && mr && ibv_destroy_ah(ah) == 0 && ibv_dereg_mr(mr) == 0);
    }
}

/* Any limit. The broker is stopped meanwhile. */
static void transfer_alone(void) {
    static struct loop loop;
    open_loop(&loop);
    say_and_wait("open");
    for (unsigned char fill = 1; fill < 100; ++fill) {
        transfer(&loop, fill);
    }
}

/* The device is removed meanwhile. */
static void removal(void) {
    static struct loop loop;
    open_loop(&loop);
    struct ibv_recv_wr receive = {.wr_id = 7};
    struct ibv_recv_wr* refused = NULL;
    CHECK(ibv_post_recv(loop.qp[1], &receive, &refused) == 0);
    say_and_wait("open");
    for (struct ibv_async_event event = {0}; event.event_type != IBV_EVENT_DEVICE_FATAL;) {
        CHECK(ibv_get_async_event(loop.context, &event) == 0);
        ibv_ack_async_event(&event);
    }
    const struct ibv_wc flushed = next_completion(loop.cq);
    CHECK(flushed.wr_id == 7 && flushed.status == IBV_WC_WR_FLUSH_ERR);
    close_loop(&loop);

    open_loop(&loop);
    transfer(&loop, 1);
    close_loop(&loop);
}

/* qp=4. Children come and go, and use the device, while the parent stays connected. */
static void children(void) {
    static struct loop loop;
    static struct loop own;
    open_loop(&loop);
    CHECK(system("true") == 0);
    transfer(&loop, 1);

    int daemon_alive[2];
    CHECK(pipe(daemon_alive) == 0);
    const pid_t child = fork();
    if (child == 0) {
        close_loop(&loop);
        CHECK(daemon(1, 1) == 0);
        open_loop(&own);
        transfer(&own, 2);
        CHECK(write(daemon_alive[1], "!", 1) == 1);
        execlp("true", "true", NULL);
    }
    char byte = 0;
    CHECK(close(daemon_alive[1]) == 0 && exit_status_of(child) == 0);
    CHECK(read(daemon_alive[0], &byte, 1) == 1 && read(daemon_alive[0], &byte, 1) == 0);
    transfer(&loop, 3);
    close_loop(&loop);
}

/* Any limits. Creates and destroys at random, as do its children, and each ends by SIGKILL. */
static void storm(unsigned seed) {
    enum { SLOTS = 8 };
    struct ibv_pd* pd = ibv_alloc_pd(open_device());
    struct ibv_cq* cqs[SLOTS] = {0};
    struct ibv_mr* mrs[SLOTS] = {0};
    struct ibv_ah* ahs[SLOTS] = {0};
    CHECK(pd);
    for (int steps = 400; steps > 0; --steps) {
        const int dice = rand_r(&seed) % 100;
        const int i = rand_r(&seed) % SLOTS;
        if (dice < 2 && steps > 50) {
            if (fork() == 0) {
                steps = 50;
                ++seed;
            }
        } else if (dice < 35) {
            CHECK(!cqs[i] || ibv_destroy_cq(cqs[i]) == 0);
            CHECK((cqs[i] = ibv_create_cq(pd->context, 1, NULL, NULL, 0)) || errno == EAGAIN);
        } else if (dice < 70) {
            CHECK(!mrs[i] || ibv_dereg_mr(mrs[i]) == 0);
            CHECK((mrs[i] = ibv_reg_mr(pd, cqs, 1 + (size_t)i, 0)) || errno == EAGAIN);
        } else {
            CHECK(!ahs[i] || ibv_destroy_ah(ahs[i]) == 0);
            CHECK((ahs[i] = create_ah(pd)) || errno == EAGAIN);
        }
    }
    for (int status = 0; wait(&status) > 0;) {
        CHECK(WTERMSIG(status) == SIGKILL);
    }
    raise(SIGKILL);
}

int main(int argc, char** argv) {
    static const struct {
        const char* name;
        void (*run)(void);
    } cases[] = {{"fill", fill},
                 {"memory", memory},
                 {"owner", owner},
                 {"children", children},
                 {"create_alone", create_alone},
                 {"transfer_alone", transfer_alone},
                 {"removal", removal}};
    CHECK(argc >= 2);
    if (argc == 3 && strcmp(argv[1], "storm") == 0) {
        storm((unsigned)strtoul(argv[2], NULL, 10));
    }
    for (size_t i = 0; i < sizeof cases / sizeof *cases; ++i) {
        if (strcmp(argv[1], cases[i].name) == 0) {
            cases[i].run();
            return 0;
        }
    }
    return 2;
}
