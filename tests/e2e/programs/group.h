/* Processes that run one function, each with its rank, and share some memory. */
#pragma once

#include "common.h"

#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

static pthread_barrier_t* group_barrier;

/* Zeroed, and shared with the processes that are started afterwards. */
static inline void* shared_memory(size_t size) {
    void* memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(memory != MAP_FAILED);
    return memory;
}

static inline pthread_barrier_t* shared_barrier(unsigned count) {
    pthread_barrier_t* barrier = shared_memory(sizeof *barrier);
    pthread_barrierattr_t attr;
    CHECK(pthread_barrierattr_init(&attr) == 0 &&
          pthread_barrierattr_setpshared(&attr, PTHREAD_PROCESS_SHARED) == 0 &&
          pthread_barrier_init(barrier, &attr, count) == 0);
    return barrier;
}

/* Returns once every member has called it. */
static inline void meet_all(void) {
    pthread_barrier_wait(group_barrier);
}

/* Returns when all have succeeded. The first that fails ends the caller, and so the others. */
static inline void run_group(uint32_t size, void (*member)(uint32_t rank)) {
    group_barrier = shared_barrier(size);
    for (uint32_t rank = 0; rank < size; ++rank) {
        const pid_t child = fork();
        CHECK(child >= 0);
        if (child == 0) {
            CHECK(prctl(PR_SET_PDEATHSIG, SIGKILL) == 0);
            member(rank);
            exit(0);
        }
    }
    for (int status = 0; wait(&status) > 0;) {
        CHECK(status == 0);
    }
}
