// What the shim reports while the process has pins. The shim includes this, so it needs only libc.
#pragma once

#include <array>
#include <cstddef>

namespace urxe {

// A call of the program, in the terms of the system call that it comes down to.
struct SystemCall {
    long number;
    std::array<long, 6> words;
    // Makes the call as the program asked for it. Returns -1 if that fails.
    long (*make)(void* context);
    void* context;
    // A truncation that is made only if it takes pinned pages.
    bool is_optional = false;
};

// None of these throws, and each leaves errno as the call that it stands for would. A thread may
// be cancelled in a SystemCall.
struct MemoryWatcher {
    // Makes the call, whatever it is, and returns its result.
    long (*system_call)(const SystemCall& call);
    // In place of glibc's own, and of no other allocator's.
    void (*free)(void* block);
    void* (*realloc)(void* block, std::size_t size);
    int (*malloc_trim)(std::size_t pad, int (*trim)(std::size_t));
    // A memory checker's `free` is about to take this block, which stays mapped.
    void (*before_poisoning)(const void* block, std::size_t size);
    // A thread's stack, a library or a checker's large block is about to go.
    void (*before_losing)(const void* address, std::size_t size);
};

// What the library asks of the shim.
struct MemoryHooks {
    // Gets the watcher when the first pin comes, and null when the last one goes.
    void (*set_watcher)(const MemoryWatcher* watcher);
    // Whether the program has ever had a protection key.
    bool (*has_used_keys)();
};

void attach_memory_hooks(const MemoryHooks& hooks);
bool has_used_protection_keys();

}  // namespace urxe
