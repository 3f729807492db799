/* Reaches the device's files through each of libc's ways in. */
#include "common.h"

#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

#define DEVICE "/sys/class/infiniband/urxe0"
#define FILE_NAME DEVICE "/node_type"

static void check_content(int fd) {
    char text[8] = "";
    CHECK(fd >= 0 && read(fd, text, 5) == 5 && strcmp(text, "1: CA") == 0);
    close(fd);
}

static void open_files(void) {
    check_content(open(FILE_NAME, O_RDONLY));
    check_content(open64("/sys//class/infiniband/./urxe0//node_type", O_RDONLY));
    check_content(openat(AT_FDCWD, FILE_NAME, O_RDONLY));
    check_content(openat(open(DEVICE, O_RDONLY | O_DIRECTORY), "node_type", O_RDONLY));
    FILE* stream = fopen(FILE_NAME, "r");
    CHECK(stream);
    check_content(dup(fileno(stream)));
    CHECK(freopen(FILE_NAME, "r", stream) == stream);
    check_content(dup(fileno(stream)));
    fclose(stream);
    CHECK(open(DEVICE "/absent", O_RDONLY) == -1 && errno == ENOENT);
    CHECK(open("/sys/class/infiniband/absent0/node_type", O_RDONLY) == -1 && errno == ENOENT);
}

static void fail_to_change_files(void) {
    CHECK(open(FILE_NAME, O_WRONLY) == -1 && errno == EACCES);
    CHECK(open(FILE_NAME, O_RDONLY | O_TRUNC) == -1 && errno == EACCES);
    CHECK(fopen(FILE_NAME, "w") == NULL && errno == EACCES);
    CHECK(fopen(FILE_NAME, "rb+") == NULL && errno == EACCES);
    CHECK(fopen(DEVICE "/absent", "a") == NULL && errno == EACCES);
    CHECK(freopen(FILE_NAME, "w", fopen(FILE_NAME, "r")) == NULL && errno == EACCES);
    check_content(open(FILE_NAME, O_RDONLY));
}

static void ask_about_files(void) {
    struct stat status;
    struct statx extended;
    char path[PATH_MAX];
    CHECK(stat(DEVICE, &status) == 0 && S_ISDIR(status.st_mode));
    CHECK(lstat(FILE_NAME, &status) == 0 && S_ISREG(status.st_mode));
    CHECK(fstatat(AT_FDCWD, "/sys/class/misc/rdma_cm/abi_version", &status, 0) == 0);
    CHECK(statx(AT_FDCWD, FILE_NAME, 0, STATX_TYPE, &extended) == 0);
    CHECK(access("/dev/infiniband/rdma_cm", R_OK | W_OK) == 0);
    CHECK(faccessat(AT_FDCWD, FILE_NAME, R_OK, 0) == 0);
    CHECK(readlink(FILE_NAME, path, sizeof path) == -1 && errno == EINVAL);
    CHECK(realpath(FILE_NAME, path));
    check_content(open(path, O_RDONLY));
    CHECK(chdir(DEVICE) == 0);
    check_content(open("node_type", O_RDONLY));
}

/* The names that programs built for an older glibc, or with _FORTIFY_SOURCE, call. */
static void use_other_names(void) {
    int (*xstat)(int, const char*, struct stat*) = dlsym(RTLD_DEFAULT, "__xstat64");
    int (*checked_open)(const char*, int) = dlsym(RTLD_DEFAULT, "__open_2");
    struct stat status;
    CHECK(xstat(1, "/dev/infiniband/rdma_cm", &status) == 0 && S_ISCHR(status.st_mode));
    check_content(checked_open(FILE_NAME, O_RDONLY));
}

static int is_ours(const struct dirent* entry) {
    return strcmp(entry->d_name, "urxe0") == 0 || strcmp(entry->d_name, "rdma_cm") == 0;
}

static void list_folders(void) {
    struct dirent** entries = NULL;
    glob_t found;
    CHECK(scandir("/sys/class/infiniband/", &entries, is_ours, alphasort) == 1);
    CHECK(scandir("/dev/infiniband", &entries, is_ours, alphasort) == 1);
    CHECK(glob("/sys/class/infiniband/urx*/ports/*/state", 0, NULL, &found) == 0);
    CHECK(found.gl_pathc == 1 && strcmp(found.gl_pathv[0], DEVICE "/ports/1/state") == 0);
    globfree(&found);
}

static int is_class(const struct dirent* entry) {
    return strcmp(entry->d_name, "infiniband") == 0;
}

static int count_classes(DIR* stream) {
    int count = 0;
    errno = 0;
    for (const struct dirent* entry = NULL; (entry = readdir(stream));) {
        count += is_class(entry);
    }
    CHECK(errno == 0 && readdir(stream) == NULL);
    return count;
}

static void come_from_above(void) {
    struct dirent** entries = NULL;
    struct stat status;
    DIR* classes = opendir("/sys/class");
    CHECK(classes && count_classes(classes) == 1);
    rewinddir(classes);
    CHECK(count_classes(classes) == 1);
    CHECK(scandir("/sys/class/", &entries, is_class, alphasort) == 1);
    check_content(openat(dirfd(classes), "infiniband/urxe0/node_type", O_RDONLY));
    CHECK(fstatat(dirfd(classes), "./infiniband/urxe0", &status, 0) == 0);
    check_content(open("/sys/class/../class/infiniband/urxe0/node_type", O_RDONLY));
    CHECK(chdir("/sys") == 0);
    check_content(open("class/infiniband/urxe0/node_type", O_RDONLY));
    CHECK(open("infiniband/urxe0/node_type", O_RDONLY) == -1 && errno == ENOENT);
    CHECK(stat("../dev/infiniband/rdma_cm", &status) == 0 && S_ISCHR(status.st_mode));
}

static void read_unused_gid(void) {
    char text[64] = "";
    CHECK(read(open(DEVICE "/ports/1/gids/1023", O_RDONLY), text, sizeof text) > 0);
    CHECK(strcmp(text, "0000:0000:0000:0000:0000:0000:0000:0000\n") == 0);
    const int type = open(DEVICE "/ports/1/gid_attrs/types/1023", O_RDONLY);
    CHECK(type >= 0 && read(type, text, sizeof text) == -1 && errno == EINVAL);
    CHECK(open(DEVICE "/ports/1/gids/1024", O_RDONLY) == -1 && errno == ENOENT);
}

int main(void) {
    open_files();
    fail_to_change_files();
    ask_about_files();
    use_other_names();
    list_folders();
    come_from_above();
    read_unused_gid();
    return 0;
}
