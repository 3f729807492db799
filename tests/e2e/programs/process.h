/* What /proc says about a process, and a way to leave this one without a free descriptor. */
#pragma once

#include "common.h"

#include <glob.h>
#include <sys/resource.h>
#include <unistd.h>

static inline size_t count_descriptors(void) {
    glob_t found;
    CHECK(glob("/proc/self/fd/*", 0, NULL, &found) == 0);
    const size_t count = found.gl_pathc;
    globfree(&found);
    return count;
}

static inline bool has_line(const char* path, const char* wanted) {
    bool is_found = false;
    FILE* file = fopen(path, "r");
    CHECK(file);
    for (char line[256]; !is_found && fgets(line, sizeof line, file);) {
        is_found = strncmp(line, wanted, strlen(wanted)) == 0;
    }
    fclose(file);
    return is_found;
}

static inline size_t count_threads_named(const char* name) {
    glob_t found;
    size_t count = 0;
    CHECK(glob("/proc/self/task/*/comm", 0, NULL, &found) == 0);
    for (size_t i = 0; i < found.gl_pathc; ++i) {
        count += has_line(found.gl_pathv[i], name);
    }
    globfree(&found);
    return count;
}

static inline bool is_stopped(pid_t pid) {
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/status", pid);
    return has_line(path, "State:\tT");
}

/* A limit of 0 would do, but poll(2) then refuses to wait for any descriptor. */
static inline void use_up_descriptors(void) {
    const struct rlimit few = {64, 64};
    CHECK(setrlimit(RLIMIT_NOFILE, &few) == 0);
    while (dup(STDERR_FILENO) >= 0) {
    }
    CHECK(errno == EMFILE);
}
