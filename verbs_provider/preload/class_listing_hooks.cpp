// Adds urxe's folders to a listing of /sys/class, where the kernel has none of their names.
#include "net/os/errno_kept.h"
#include "verbs_provider/preload/libc.h"
#include "verbs_provider/preload/paths.h"

#include <fcntl.h>

#include <array>
#include <cstdlib>
#include <cstring>

namespace urxe::preload {
namespace {

constinit std::array<dirent, 2> added = {{
    {.d_ino = 2, .d_reclen = sizeof(dirent), .d_type = DT_DIR, .d_name = "infiniband"},
    {.d_ino = 3, .d_reclen = sizeof(dirent), .d_type = DT_DIR, .d_name = "infiniband_verbs"},
}};

bool kernel_has(const dirent& entry, int folder) {
    return next.faccessat(folder, entry.d_name, F_OK, 0) == 0;
}

// How many have been given is kept as a negative position. The kernel refuses to seek there, and so
// stays at the end, but glibc remembers it until the stream is rewound.
dirent* next_added(DIR* stream) {
    if (!is_same_folder(::dirfd(stream), ".", class_folder)) {
        return nullptr;
    }
    const long position = ::telldir(stream);
    for (long given = position < 0 ? -position : 0; given < std::ssize(added); ++given) {
        if (!kernel_has(added[given], ::dirfd(stream))) {
            ::seekdir(stream, -(given + 1));
            return &added[given];
        }
    }
    return nullptr;
}

// Returns the new count. If memory is short, the list stays as it is.
int append(const dirent& entry, dirent**& list, int count) {
    void* longer = std::realloc(static_cast<void*>(list), (count + 1) * sizeof(dirent*));
    if (longer == nullptr) {
        return count;
    }
    list = static_cast<dirent**>(longer);
    list[count] = static_cast<dirent*>(std::malloc(sizeof entry));
    if (list[count] == nullptr) {
        return count;
    }
    *list[count] = entry;
    return count + 1;
}

bool has_name(dirent* const* list, int count, const char* name) {
    for (int i = 0; i < count; ++i) {
        if (std::strcmp(list[i]->d_name, name) == 0) {
            return true;
        }
    }
    return false;
}

}  // namespace

URXE_HOOK(dirent*, readdir, (DIR * stream)) {
    dirent* entry = next.readdir(stream);
    if (entry == nullptr) [[unlikely]] {
        const ErrnoKept errno_kept;
        entry = next_added(stream);
    }
    return entry;
}
URXE_ALIAS(readdir64, readdir);

URXE_HOOK(int, scandir, (const char* path, dirent*** list, EntryFilter filter, EntryOrder order)) {
    int count = redirected(
        path, [=](const char* actual) { return next.scandir(actual, list, filter, order); });
    if (count < 0 || !is_same_folder(AT_FDCWD, path, class_folder)) {
        return count;
    }
    for (const dirent& entry : added) {
        if (!has_name(*list, count, entry.d_name) && (filter == nullptr || filter(&entry) != 0)) {
            count = append(entry, *list, count);
        }
    }
    if (order != nullptr && count > 1) {
        std::qsort(static_cast<void*>(*list), count, sizeof(dirent*),
                   reinterpret_cast<int (*)(const void*, const void*)>(order));
    }
    return count;
}
URXE_ALIAS(scandir64, scandir);

}  // namespace urxe::preload
