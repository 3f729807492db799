/* Makes the library and then the shim write a line to a stderr that nobody reads. */
#include "common.h"

#include <signal.h>
#include <unistd.h>

enum { FIRST_OF_URXE = 32 };

static void cause_lines(struct ibv_context* context) {
    CHECK(!ibv_create_cq(context, -1, NULL, NULL, 0) && errno == EINVAL);
    for (int target = FIRST_OF_URXE; dup2(STDIN_FILENO, target) >= 0; ++target) {
    }
    CHECK(errno == EBUSY);
}

static bool is_pending(void) {
    sigset_t pending;
    return sigpending(&pending) == 0 && sigismember(&pending, SIGPIPE);
}

int main(void) {
    struct ibv_context* context = open_device();
    int ends[2];
    CHECK(pipe(ends) == 0 && close(ends[0]) == 0 && dup2(ends[1], STDERR_FILENO) >= 0);
    signal(SIGPIPE, SIG_DFL);
    cause_lines(context);

    sigset_t pipe_signal, before;
    sigemptyset(&pipe_signal);
    sigaddset(&pipe_signal, SIGPIPE);
    CHECK(sigprocmask(SIG_BLOCK, &pipe_signal, &before) == 0 && !sigismember(&before, SIGPIPE));
    cause_lines(context);
    CHECK(!is_pending());

    raise(SIGPIPE);
    cause_lines(context);
    CHECK(is_pending());
    return ibv_close_device(context);
}
