// The lock on all that the process knows about its pins.
#pragma once

#include "net/os/signals.h"

#include <cstdint>

namespace urxe {

// It is taken inside the program's allocator, and inside verbs. So its holder calls neither malloc
// nor free, and takes no other lock. It may nest.
class MemoryLock {
public:
    MemoryLock();
    MemoryLock(const MemoryLock&) = delete;
    MemoryLock& operator=(const MemoryLock&) = delete;
    ~MemoryLock();

    // Whether a hook that runs now reports the program's own doing. False under this lock, and in a
    // child that has, or shares, its parent's pins only because it ran no fork handler.
    static bool is_program_calling();

    // For readers that take no lock: what they saw holds if nobody has had it since `version`.
    static std::uint64_t version();
    static bool is_untouched_since(std::uint64_t version);

private:
    // A handler may change memory too, and must not find its own thread halfway through a change.
    SignalsBlocked blocked_;
};

}  // namespace urxe
