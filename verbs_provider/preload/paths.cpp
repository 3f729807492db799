#include "verbs_provider/preload/paths.h"

#include "net/os/errno_kept.h"
#include "verbs_provider/preload/libc.h"
#include "verbs_provider/preload/loader.h"

#include <cstring>
#include <span>

namespace urxe::preload {
namespace {

// Where urxe has entries, and how their names start.
struct Place {
    const char* folder;
    const char* name;
};
constexpr std::array places = {Place{class_folder, "infiniband"}, Place{"/dev", "infiniband"},
                               Place{"/sys/class/misc", "rdma_cm"}};

// As the kernel reads it, `path` may have several slashes where `prefix` has one. Returns what
// follows the prefix, or null.
const char* after(const char* path, const char* prefix) {
    for (; *prefix != '\0'; ++prefix) {
        if (*path++ != *prefix) {
            return nullptr;
        }
        while (*prefix == '/' && *path == '/') {
            ++path;
        }
    }
    return path;
}

// The first component that starts with `name`, or null.
const char* find_component(const char* path, const char* name) {
    const char* found = std::strstr(path, name);
    while (found != nullptr && found != path && found[-1] != '/') {
        found = std::strstr(found + 1, name);
    }
    return found;
}

// Whether the part of `path` before `entry` leads to the place. In a chroot it may not exist, and
// is then known by its text.
bool leads_to(int folder, const char* path, const char* entry, const Place& place,
              std::span<char> scratch) {
    if (const char* rest = after(path, place.folder);
        rest != nullptr && after(rest, "/") == entry) {
        return true;
    }
    const auto length = static_cast<std::size_t>(entry - path);
    if (length + 2 > scratch.size()) {
        return false;
    }
    std::memcpy(scratch.data(), path, length);
    std::memcpy(&scratch[length], ".", 2);
    return is_same_folder(folder, scratch.data(), place.folder);
}

// False if it is no RDMA path.
bool make_absolute(int folder, const char* path, std::span<char> absolute) {
    for (const Place& place : places) {
        const char* entry = find_component(path, place.name);
        if (entry != nullptr &&
            std::strlen(place.folder) + std::strlen(entry) + 2 <= absolute.size() &&
            leads_to(folder, path, entry, place, absolute)) {
            char* end = ::stpcpy(absolute.data(), place.folder);
            *end = '/';
            ::stpcpy(end + 1, entry);
            return true;
        }
    }
    return false;
}

}  // namespace

bool is_resolved_counter(const char* path) {
    const char* device = std::strstr(path, "/devices/urxe");
    return device != nullptr && std::strstr(device, "counters/") != nullptr;
}

// With "/./" in just these two ways, liburxe.so names the kernel's own entries.
bool may_be_rdma_path(const char* path) {
    return path != nullptr &&
           (std::strstr(path, "infiniband") != nullptr || std::strstr(path, "rdma_cm") != nullptr ||
            is_resolved_counter(path)) &&
           after(path, "/sys/class/./") == nullptr && after(path, "/dev/./") == nullptr;
}

bool is_same_folder(int folder, const char* path, const char* other) {
    const ErrnoKept errno_kept;
    struct stat first{};
    struct stat second{};
    return next.fstatat(folder, path, &first, 0) == 0 && next.stat(other, &second) == 0 &&
           first.st_ino == second.st_ino && first.st_dev == second.st_dev;
}

Redirection::Redirection(int folder, const char* path) : original_(path) {
    const ErrnoKept errno_kept;
    const Backend* backend = make_absolute(folder, path, absolute_) ? load_backend() : nullptr;
    if (backend != nullptr) {
        kind_ = backend->redirect(absolute_.data(), replacement_.data(), replacement_.size());
    }
}

}  // namespace urxe::preload
