/* The receiver sits in read(2) while messages arrive, so urxe's own thread fills its buffer. */
#include "two_processes.h"

int main(void) {
    static struct end end;
    fork_and_connect(&end);
    for (unsigned char round = 0; round < 20; ++round) {
        if (end.child == 0) {
            meet(&end);
            send_and_complete(&end.loop, round);
            meet(&end);
        } else {
            post_receive(&end.loop);
            meet(&end);
            meet(&end);
            complete_receive(&end.loop, round);
        }
    }
    close_loop(&end.loop);
    if (end.child != 0) {
        await_child(&end);
        puts("transferred");
    }
    return 0;
}
