/* Uses the device, waits for the end of its input, and then opens the device anew. */
#include "common.h"

int main(void) {
    static struct loop loop;
    open_loop(&loop);
    transfer(&loop, 1);
    puts("waiting");
    fflush(stdout);
    while (getchar() != EOF) {
    }
    close_loop(&loop);
    open_loop(&loop);
    transfer(&loop, 2);
    close_loop(&loop);
    return 0;
}
