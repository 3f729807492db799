/* Keeps a counter open in each way that tools do, and finds it current after each transfer. */
#include "common.h"

#include <fcntl.h>
#include <limits.h>
#include <unistd.h>

#define COUNTER "/sys/class/infiniband/urxe0/ports/1/hw_counters/sent_bytes"

static struct loop loop;
static int descriptor;
static FILE* stream;
static char text[32];

static bool by_read(void) {
    return lseek(descriptor, 0, SEEK_SET) == 0 && read(descriptor, text, sizeof text - 1) > 0;
}

static bool by_pread(void) {
    return pread(descriptor, text, sizeof text - 1, 0) > 0;
}

static bool by_rewind(void) {
    rewind(stream);
    return fgets(text, sizeof text, stream) != NULL;
}

static bool by_fseek(void) {
    return fseek(stream, 0, SEEK_SET) == 0 && fgets(text, sizeof text, stream);
}

static bool by_opening_again(void) {
    return fclose(stream) == 0 && (stream = fopen(COUNTER, "r")) &&
           fgets(text, sizeof text, stream);
}

/* As perftest does. */
static bool by_its_real_path(void) {
    char path[PATH_MAX];
    return realpath(COUNTER, path) && close(descriptor) == 0 &&
           (descriptor = open(path, O_RDONLY)) >= 0 && by_read();
}

int main(void) {
    bool (*const ways[])(void) = {by_read,  by_pread,         by_rewind,
                                  by_fseek, by_opening_again, by_its_real_path};
    open_loop(&loop);
    CHECK((descriptor = dup(open(COUNTER, O_RDONLY))) >= 0 && (stream = fopen(COUNTER, "r")));
    long sent = 0;
    for (size_t i = 0; i < 2 * sizeof ways / sizeof *ways; ++i) {
        transfer(&loop, 1);
        sent += LOOP_BYTES;
        memset(text, 0, sizeof text);
        CHECK(ways[i / 2]() && strtol(text, NULL, 10) == sent);
    }
    close_loop(&loop);
    return 0;
}
