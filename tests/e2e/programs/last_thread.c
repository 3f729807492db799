/* Both threads leave by pthread_exit, with the device open. The second uses it after the first. */
#include "common.h"

#include <pthread.h>

static struct loop loop;
static pthread_t first;

static void* outlive(void* unused) {
    CHECK(pthread_join(first, NULL) == 0);
    transfer(&loop, 1);
    printf("flushed by exit");
    pthread_exit(unused);
}

int main(void) {
    pthread_t second;
    first = pthread_self();
    open_loop(&loop);
    CHECK(pthread_create(&second, NULL, outlive, NULL) == 0);
    pthread_exit(NULL);
}
