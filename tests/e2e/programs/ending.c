/* usage: ending HOW
 * The receiver leaves in that way as soon as it has its message. The sender must still succeed. */
#include "two_processes.h"

static void leave(const char* how) {
    if (strcmp(how, "_exit") == 0) {
        _exit(0);
    } else if (strcmp(how, "quick_exit") == 0) {
        quick_exit(0);
    } else if (strcmp(how, "execlp") == 0) {
        execlp("test", "test", "a", "=", "a", NULL);
    } else if (strcmp(how, "execle") == 0) {
        char* environment[] = {"STATUS=0", NULL};
        execle("/bin/sh", "sh", "-c", "exit ${STATUS:-1}", NULL, environment);
    }
    CHECK(strcmp(how, "exit") == 0);
    exit(0);
}

int main(int argc, char** argv) {
    static struct end end;
    CHECK(argc == 2);
    fork_and_connect(&end);
    if (end.child == 0) {
        post_receive(&end.loop);
        meet(&end);
        complete_receive(&end.loop, 7);
        leave(argv[1]);
    }
    meet(&end);
    send_and_complete(&end.loop, 7);
    await_child(&end);
    close_loop(&end.loop);
    return 0;
}
