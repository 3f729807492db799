/* usage: prober HOW. Asks for something that is refused, and then goes on in that way. */
#include "common.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char** argv) {
    CHECK(argc == 2);
    const char* how = argv[1];
    struct ibv_context* context = open_device();
    int entries = 1 << 30;
    if (strcmp(how, "busy_then_killed") == 0) {
        struct ibv_pd* pd = ibv_alloc_pd(context);
        struct ibv_mr* mr = ibv_reg_mr(pd, &entries, sizeof entries, 0);
        CHECK(ibv_dealloc_pd(pd) == EBUSY && ibv_dereg_mr(mr) == 0);
        raise(SIGKILL);
    }
    CHECK(!ibv_create_cq(context, entries, NULL, NULL, 0));

    if (strcmp(how, "smaller_then_exit_1") == 0) {
        struct ibv_cq* cq = NULL;
        while (!(cq = ibv_create_cq(context, entries /= 64, NULL, NULL, 0))) {
        }
        CHECK(ibv_destroy_cq(cq) == 0);
    } else if (strcmp(how, "hang") == 0) {
        CHECK(puts("waiting") >= 0 && fflush(stdout) == 0);
        pause();
    } else if (strcmp(how, "child_exits_1") == 0) {
        if (fork() == 0) {
            _exit(1);
        }
        CHECK(wait(NULL) > 0);
    }
    CHECK(ibv_close_device(context) == 0);

    prctl(PR_SET_DUMPABLE, 0);
    if (strcmp(how, "abort") == 0) {
        abort();
    } else if (strcmp(how, "killed") == 0) {
        raise(SIGKILL);
    } else if (strcmp(how, "exec") == 0) {
        execlp("true", "true", NULL);
    } else if (strncmp(how, "_exit", strlen("_exit")) == 0) {
        _exit(strcmp(how, "_exit_1") == 0);
    }
    return strstr(how, "exit_1") != NULL;
}
