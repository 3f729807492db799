/* Stands for a preloaded library that takes over the program's sockets and epoll sets. */
#include <dlfcn.h>
#include <errno.h>
#include <stddef.h>
#include <sys/epoll.h>
#include <sys/socket.h>

static int refuse(void) {
    errno = EACCES;
    return -1;
}

int socket(int domain, int type, int protocol) {
    int (*next)(int, int, int) = NULL;
    *(void**)&next = dlsym(RTLD_NEXT, "socket");
    return domain == AF_NETLINK ? next(domain, type, protocol) : refuse();
}

int epoll_create1(int flags) {
    (void)flags;
    return refuse();
}
