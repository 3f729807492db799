/* Forks a peer that stays as it is, takes the steps that its arguments name, and then exchanges
 * messages with that peer. That works only if both still have the same device. */
#include "two_processes.h"

#include <fcntl.h>
#include <glob.h>
#include <grp.h>
#include <linux/capability.h>
#include <rdma/rdma_cma.h>
#include <sched.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

enum { NOBODY = 65534, PEER_SOCKET = 9 };

static struct end end = {.socket = PEER_SOCKET};
static bool is_open;
static bool pauses; /* once it is connected, until the end of its input */

static void talk(unsigned char mine, unsigned char theirs) {
    alarm(120); /* so that neither end outlives a failure of the other for long */
    if (!is_open) {
        open_loop(&end.loop);
    }
    struct ibv_qp_init_attr init = {
        .send_cq = ibv_create_cq(end.loop.context, 8, NULL, NULL, 0),
        .cap = {.max_send_wr = 1, .max_recv_wr = 1, .max_send_sge = 1, .max_recv_sge = 1},
        .qp_type = IBV_QPT_RC,
    };
    CHECK(end.loop.cq = init.recv_cq = init.send_cq);
    CHECK(end.loop.mr = ibv_reg_mr(end.loop.pd, end.loop.buffer, sizeof end.loop.buffer,
                                   IBV_ACCESS_LOCAL_WRITE));
    struct ibv_qp* qp = end.loop.qp[0] = ibv_create_qp(end.loop.pd, &init);
    uint32_t peer = 0;
    CHECK(qp && write(end.socket, &qp->qp_num, sizeof peer) == sizeof peer);
    CHECK(read(end.socket, &peer, sizeof peer) == sizeof peer);
    connect_qp(qp, peer);
    __be16 pkey = 0;
    CHECK(ibv_query_pkey(end.loop.context, 1, 0, &pkey) == 0 && pkey == 0xffff);
    CHECK(rdma_create_event_channel());
    post_receive(&end.loop);
    meet(&end);
    if (pauses) {
        CHECK(puts("connected") >= 0 && fflush(stdout) == 0);
        while (getchar() != EOF) {
        }
        ibv_open_device(end.loop.context->device); /* which asks for the broker, and may fail */
    }
    for (int turn = 1; turn <= 2; ++turn) {
        turn == mine ? send_and_complete(&end.loop, mine) : complete_receive(&end.loop, theirs);
        meet(&end);
    }
}

static void exit_like(pid_t child) {
    int status = 0;
    CHECK(child > 0 && waitpid(child, &status, 0) == child);
    _exit(status != 0);
}

/* Goes on as a new program, with the steps after `step`. */
static void start_again(char** step, const char* how) {
    char self[4096] = "";
    CHECK(readlink("/proc/self/exe", self, sizeof self - 1) > 0);
    step[-1] = self;
    step[0] = "resume";
    pid_t child = 0;
    if (strcmp(how, "exec") == 0) {
        CHECK(execv(self, step - 1) == 0);
    } else if (strcmp(how, "spawn") == 0) {
        CHECK(posix_spawn(&child, self, NULL, NULL, step - 1, (char*[]){NULL}) == 0);
        exit_like(child);
    }
    _exit(system(strcat(self, " resume")) != 0);
}

static void keep_only(unsigned capabilities) {
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct sets[2] = {{capabilities, capabilities, 0}};
    CHECK(syscall(SYS_capset, &header, sets) == 0);
}

static void await_threads_without_capabilities(void) {
    glob_t threads;
    CHECK(glob("/proc/self/task/*", 0, NULL, &threads) == 0);
    for (size_t i = 0; i < threads.gl_pathc; ++i) {
        struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3,
                                                  atoi(strrchr(threads.gl_pathv[i], '/') + 1)};
        struct __user_cap_data_struct sets[2] = {{0}};
        while (syscall(SYS_capget, &header, sets) == 0 && sets[0].permitted != 0) {
            usleep(1000);
        }
    }
    globfree(&threads);
}

/* The user first and the groups after it, as setpriv does. */
static void drop_root_with_capabilities(void) {
    alarm(120);
    CHECK(prctl(PR_SET_KEEPCAPS, 1L) == 0 && setresuid(NOBODY, NOBODY, NOBODY) == 0);
    keep_only(1U << CAP_SETGID);
    CHECK(setresgid(NOBODY, NOBODY, NOBODY) == 0 && setgroups(0, NULL) == 0 && setuid(0) == -1);
    keep_only(0);
    await_threads_without_capabilities();
    CHECK(setgid(0) == -1);
}

static void take_step(char** step) {
#define IS(name) (strcmp(*step, name) == 0)
    if (IS("list")) {
        ibv_free_device_list(ibv_get_device_list(NULL));
    } else if (IS("open")) {
        open_loop(&end.loop);
        is_open = true;
    } else if (IS("setuid")) {
        CHECK(setgroups(0, NULL) == 0 && setgid(NOBODY) == 0 && setuid(NOBODY) == 0);
    } else if (IS("keepcaps")) {
        drop_root_with_capabilities();
    } else if (IS("seteuid")) {
        CHECK(seteuid(NOBODY) == 0);
    } else if (IS("clearenv")) {
        CHECK(clearenv() == 0);
    } else if (IS("other_device")) {
        char name[64];
        snprintf(name, sizeof name, "%s-other", getenv("URXE_INSTANCE"));
        CHECK(setenv("URXE_INSTANCE", name, 1) == 0);
    } else if (IS("chroot")) {
        CHECK(chroot("empty") == 0 && chdir("/") == 0);
    } else if (IS("net")) {
        CHECK(unshare(CLONE_NEWNET) == 0);
    } else if (IS("user")) {
        CHECK(syscall(SYS_unshare, CLONE_NEWUSER) == 0);
    } else if (IS("mount")) {
        CHECK(unshare(CLONE_NEWNS) == 0);
    } else if (IS("pid")) {
        CHECK(unshare(CLONE_NEWPID) == 0);
    } else if (IS("pause")) {
        pauses = true;
    } else if (IS("closefrom")) {
        closefrom(PEER_SOCKET + 1);
    } else if (IS("fork")) {
        const pid_t child = fork();
        if (child != 0) {
            exit_like(child);
        }
    } else {
        CHECK(IS("exec") || IS("spawn") || IS("system"));
        start_again(step, *step);
    }
}

int main(int count, char** words) {
    const bool is_resumed = count > 1 && strcmp(words[1], "resume") == 0;
    if (!is_resumed) {
        int sockets[2];
        CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) == 0);
        CHECK((end.child = fork()) >= 0);
        CHECK(dup2(sockets[end.child == 0], PEER_SOCKET) == PEER_SOCKET);
        close(sockets[0]);
        close(sockets[1]);
    }
    if (end.child != 0) {
        char token = 0;
        CHECK(read(end.socket, &token, 1) ==
              1); /* so that the other is the first to need a device */
        talk(1, 2);
        await_child(&end);
        return 0;
    }
    for (char** step = words + 1 + is_resumed; *step; ++step) {
        take_step(step);
    }
    CHECK(write(end.socket, "", 1) == 1);
    talk(2, 1);
    return 0;
}
