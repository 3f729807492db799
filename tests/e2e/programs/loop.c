/* A correct program with two threads, for sanitizers and debuggers to watch. */
#include "common.h"

#include <pthread.h>

static void* transfer_many(void* unused) {
    struct loop* loop = malloc(sizeof *loop);
    CHECK(loop);
    open_loop(loop);
    for (int i = 0; i < 100; ++i) {
        transfer(loop, (unsigned char)i);
    }
    close_loop(loop);
    free(loop);
    return unused;
}

int main(void) {
    pthread_t other;
    CHECK(pthread_create(&other, NULL, transfer_many, NULL) == 0);
    transfer_many(NULL);
    CHECK(pthread_join(other, NULL) == 0);
    puts("transferred");
    return 0;
}
