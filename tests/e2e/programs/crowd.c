/* Starts as many processes as its argument says. Each has a QP at the same time as all others, and
   then writes through the device. */
#include "common.h"

#include <poll.h>
#include <sys/wait.h>

int main(int argc, char** argv) {
    CHECK(argc == 2);
    const int count = atoi(argv[1]);
    int ready[2];
    int go[2];
    CHECK(pipe(ready) == 0 && pipe(go) == 0);
    char byte = 0;
    for (int started = 0; started < count; ++started) {
        const pid_t child = fork();
        CHECK(child >= 0);
        if (child == 0) {
            static struct loop loop;
            close(go[1]);
            open_loop(&loop);
            CHECK(write(ready[1], &byte, 1) == 1);
            CHECK(read(go[0], &byte, 1) == 0);
            transfer(&loop, 1);
            return 0;
        }
        struct pollfd answer = {.fd = ready[0], .events = POLLIN};
        while (poll(&answer, 1, 100) == 0) {
            CHECK(waitpid(child, NULL, WNOHANG) == 0);
        }
        CHECK(read(ready[0], &byte, 1) == 1);
    }
    close(go[1]);
    for (int status = 0; wait(&status) > 0;) {
        CHECK(status == 0);
    }
    return 0;
}
