/* Has QPs on two CQs, and sleeps until its input ends. */
#include "common.h"

int main(void) {
    static struct loop loops[2];
    open_loop(&loops[0]);
    open_loop(&loops[1]);
    CHECK(puts("open") >= 0 && fflush(stdout) == 0 && getchar() == EOF);
    return 0;
}
