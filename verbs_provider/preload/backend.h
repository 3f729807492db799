// The contract between the preloaded shim and liburxe.so, which the shim loads on first need.
#pragma once

#include "net/memory/watcher.h"

#include <sys/types.h>

#include <cstddef>
#include <cstdint>

namespace urxe::preload {

// What a path under /sys/class or /dev/infiniband turns out to be.
enum class PathKind : std::uint8_t { unchanged, file, pkey_file, counter, node };

// What liburxe.so asks of the shim. See FdGuard in net/os/fd.h.
struct Shim {
    int (*reserve)(int fd);
    void (*unreserve)(int fd);
    void (*replace)(int fd, int other);
    // Has reads of the program's descriptor brought to `Backend::read`. False if it cannot.
    bool (*watch_reads)(int fd);
    MemoryHooks memory;
    // The read that the shim hides.
    ssize_t (*read)(int fd, void* buffer, std::size_t size);
    // See inheritance.h.
    const char* (*find_variable)(const char* name);
    void (*keep_spare)(int fd, int former);
};

struct NetlinkReply {
    void* bytes;  // from malloc; null if urxe has nothing to say
    std::size_t size;
    bool is_whole;  // if not, the kernel is to be asked too
};

// What the shim asks of liburxe.so. Failures return -1 or false, and set errno. No C++ exception
// leaves these, but a thread may be cancelled in `write` and `read`.
struct Backend {
    // These two bring the devices up if they are not.
    // Writes the path to use in place of `path`, unless that is to stay unchanged.
    PathKind (*redirect)(const char* path, char* replacement, std::size_t capacity);
    NetlinkReply (*netlink)(const void* request, std::size_t size, bool kernel_has_rdma);
    // Has the brokers write their counters' files.
    void (*refresh_counters)();

    // The process is about to change its user, root folder or namespaces.
    void (*before_identity_change)();
    // See net/os/capabilities.h.
    void (*copy_capabilities)();

    // Returns a descriptor, which belongs to the program. `flags` are those of open(2).
    int (*open)(const char* node, int flags);
    // The next five are for descriptors from `open` or `watch_reads`, and their duplicates.
    ssize_t (*write)(int fd, const void* command, std::size_t size);
    ssize_t (*read)(int fd, void* buffer, std::size_t size);
    int (*ioctl)(int fd, unsigned long request, void* argument);
    bool (*duplicate)(int fd, int copy);
    void (*close)(int fd);  // before the descriptor itself is closed

    // Called only after the first `open`. See backend/process_events.h.
    void (*before_ending)(bool has_failed);
};

}  // namespace urxe::preload

extern "C" [[gnu::visibility("default")]] const urxe::preload::Backend* urxe_attach_shim(
    const urxe::preload::Shim* shim);
