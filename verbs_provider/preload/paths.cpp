#include "verbs_provider/preload/paths.h"

#include "verbs_provider/preload/loader.h"

#include <cerrno>

namespace urxe::preload {
namespace {

// As the kernel reads it, `path` may have several slashes where `prefix` has one.
bool starts_with(const char* path, const char* prefix) {
    for (; *prefix != '\0'; ++prefix) {
        if (*path++ != *prefix) {
            return false;
        }
        while (*prefix == '/' && *path == '/') {
            ++path;
        }
    }
    return true;
}

}  // namespace

bool is_rdma_path(const char* path) {
    return path != nullptr &&
           (starts_with(path, "/sys/class/infiniband") || starts_with(path, "/dev/infiniband") ||
            starts_with(path, "/sys/class/misc/rdma_cm"));
}

Redirection::Redirection(const char* path) : original_(path) {
    const int saved_errno = errno;
    if (const Backend* backend = load_backend()) {
        kind_ = backend->redirect(path, replacement_.data(), replacement_.size());
    }
    errno = saved_errno;
}

}  // namespace urxe::preload
