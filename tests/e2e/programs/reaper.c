/* Adopts orphans, uses the device, and at the end of its input waits for all of its children. */
#include "common.h"

#include <errno.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

int main(void) {
    static struct loop loop;
    CHECK(prctl(PR_SET_CHILD_SUBREAPER, 1) == 0);
    open_loop(&loop);
    printf("open as %d\n", getpid());
    fflush(stdout);
    while (getchar() != EOF) {
    }
    CHECK(ibv_create_qp(
        loop.pd,
        &(struct ibv_qp_init_attr){.send_cq = loop.cq, .recv_cq = loop.cq, .qp_type = IBV_QPT_RC}));
    transfer(&loop, 1);

    const pid_t child = fork();
    if (child == 0) {
        _exit(0);
    }
    CHECK(wait(NULL) == child);
    CHECK(waitpid(-1, NULL, WNOHANG) == -1 && errno == ECHILD);
    return 0;
}
