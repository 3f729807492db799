// What the shim sees the program do to its process, once a device node has been opened.
#pragma once

#include "verbs_provider/preload/backend.h"

#include <cstddef>

namespace urxe::provider {

// The process is about to _exit or exec: the last chance to send held acknowledgements. Never
// called in a vfork child. It may run in a signal handler that interrupted urxe itself, so it must
// not allocate, or wait for a lock without a bound. The exec may fail, and the process go on.
void before_ending() noexcept;

// A range of whole pages is about to be unmapped or protected. It may be called from inside the
// program's malloc, and so on a thread that holds the engine's lock: it must cope with that, and
// must not allocate. urxe's own calls of munmap come here too.
void before_memory_change(const void* address, std::size_t length,
                          preload::MemoryChange change) noexcept;

}  // namespace urxe::provider
