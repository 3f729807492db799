// The contract between the preloaded shim and liburxe.so, which the shim loads on first need.
#pragma once

#include <sys/types.h>

#include <cstddef>
#include <cstdint>

namespace urxe::preload {

// The device nodes under /dev/infiniband.
enum class Node : std::uint8_t { verbs, cm };

enum class MemoryChange : std::uint8_t {
    unmapped,      // or replaced, or moved
    inaccessible,  // mprotect without PROT_READ and PROT_WRITE
    read_only,
    writable,  // mprotect gives back all rights
};

// What liburxe.so asks of the shim.
struct Shim {
    // While a descriptor is reserved, the program can neither close nor replace it.
    void (*reserve)(int fd, bool reserved) noexcept;
};

// What the shim asks of liburxe.so. Failures return -1 or false, and set errno.
struct Backend {
    // Writes the folder that stands in for /sys/class. Brings the device up if it is not.
    bool (*sysfs_root)(char* path, std::size_t capacity) noexcept;

    // Returns a descriptor, which belongs to the program. `flags` are those of open(2).
    int (*open)(Node node, int flags) noexcept;
    // The next three are for descriptors from `open`, and their duplicates.
    ssize_t (*write)(int fd, const void* command, std::size_t size) noexcept;
    bool (*duplicate)(int fd, int copy) noexcept;
    void (*close)(int fd) noexcept;  // before the descriptor itself is closed

    // These two are called only after the first `open`. See verbs_provider/process_events.h.
    void (*before_ending)() noexcept;
    void (*before_memory_change)(const void* address, std::size_t length,
                                 MemoryChange change) noexcept;
};

}  // namespace urxe::preload

extern "C" [[gnu::visibility("default")]] const urxe::preload::Backend* urxe_attach_shim(
    const urxe::preload::Shim* shim) noexcept;
