/* A device node's descriptor behaves as the kernel's would. */
#include "common.h"

#include <fcntl.h>
#include <pthread.h>
#include <rdma/rdma_cma.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static void check_commands_reach(int fd) {
    struct rdma_event_channel channel = {fd};
    struct rdma_cm_id* id = NULL;
    struct stat status;
    CHECK(fstat(fd, &status) == 0 && S_ISCHR(status.st_mode));
    CHECK(rdma_create_id(&channel, &id, NULL, RDMA_PS_TCP) == 0);
    CHECK(rdma_destroy_id(id) == 0);
}

static int open_node(void) {
    struct rdma_event_channel* channel = rdma_create_event_channel();
    CHECK(channel);
    const int fd = channel->fd;
    free(channel);
    return fd;
}

static void duplicates_outlive_the_original(void) {
    const int original = open_node();
    const int copies[] = {dup(original), dup2(original, 200), fcntl(original, F_DUPFD, 300)};
    close(original);
    for (int i = 0; i < 3; ++i) {
        check_commands_reach(copies[i]);
        close(copies[i]);
    }
}

static void children_close_only_their_own(void) {
    const int fd = open_node();
    if (vfork() == 0) {
        close(fd);
        _exit(0);
    }
    if (fork() == 0) {
        close(fd);
        _exit(0);
    }
    while (wait(NULL) > 0) {
    }
    check_commands_reach(fd);
    close(fd);
}

/* fclose closes inside libc, where no hook sees it. */
static void a_reused_number_is_an_ordinary_descriptor(void) {
    const int fd = open_node();
    int ends[2];
    char byte = 0;
    CHECK(pipe(ends) == 0);
    fclose(fdopen(fd, "r"));
    while (fcntl(fd, F_GETFD) == -1) {
        CHECK(open("/dev/full", O_WRONLY) >= 0);
    }
    CHECK(write(fd, "x", 1) == -1 && errno == ENOSPC);
    CHECK(dup2(ends[1], fd) == fd && write(fd, "x", 1) == 1 && read(ends[0], &byte, 1) == 1);
}

static void* wait_for_event(void* channel) {
    struct rdma_cm_event* event = NULL;
    rdma_get_cm_event(channel, &event);
    return NULL;
}

static void a_thread_that_waits_for_an_event_can_be_cancelled(void) {
    struct rdma_event_channel channel = {open_node()};
    pthread_t thread;
    void* result = NULL;
    CHECK(pthread_create(&thread, NULL, wait_for_event, &channel) == 0);
    CHECK(pthread_cancel(thread) == 0 && pthread_join(thread, &result) == 0);
    CHECK(result == PTHREAD_CANCELED);
    check_commands_reach(channel.fd);
}

int main(void) {
    duplicates_outlive_the_original();
    children_close_only_their_own();
    a_thread_that_waits_for_an_event_can_be_cancelled();
    a_reused_number_is_an_ordinary_descriptor();
    return 0;
}
