/* usage: close_all HOW
 * With the device in use, gets rid of every descriptor in that way, and puts a file of its own on
 * every number that it can get. The device must go on, and the file must stay empty and open. */
#include "common.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { FIRST = 3, END = 256 };

static void close_all(const char* how) {
    if (strcmp(how, "close") == 0) {
        for (int fd = FIRST; fd < END; ++fd) {
            close(fd);
        }
    } else if (strcmp(how, "close_range") == 0) {
        CHECK(close_range(FIRST, ~0U, 0) == 0);
    } else if (strcmp(how, "syscall") == 0) {
        CHECK(syscall(SYS_close_range, FIRST, ~0U, 0) == 0);
    } else if (strcmp(how, "closefrom") == 0) {
        closefrom(FIRST);
    } else {
        CHECK(strcmp(how, "dup2") == 0);
    }
}

int main(int argc, char** argv) {
    static struct loop loop;
    static struct loop later;
    CHECK(argc == 2);
    open_loop(&loop);
    transfer(&loop, 1);

    const int bystander = fcntl(STDERR_FILENO, F_DUPFD, END - 1);
    close_all(argv[1]);
    CHECK(strcmp(argv[1], "dup2") == 0 || fcntl(bystander, F_GETFD) == -1);
    const int file = memfd_create("own", 0);
    int is_mine[END] = {0};
    for (int fd = FIRST; fd < END; ++fd) {
        is_mine[fd] = dup2(file, fd) == fd;
        CHECK(is_mine[fd] || (errno == EBUSY && fd >= 32));
    }

    transfer(&loop, 2);
    open_loop(&later);
    transfer(&later, 3);
    close_loop(&later);

    struct stat status;
    for (int fd = FIRST; fd < END; ++fd) {
        CHECK(!is_mine[fd] || (fstat(fd, &status) == 0 && S_ISREG(status.st_mode)));
    }
    CHECK(fstat(file, &status) == 0 && status.st_size == 0);
    return 0;
}
