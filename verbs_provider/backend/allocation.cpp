// The linker brings liburxe.so's calls of the allocator here. An allocator may give pinned pages
// back under a lock of its own, for which the holder of a data path's lock is waiting.
#include "net/memory/pause.h"

#include <cstddef>

extern "C" {

void* __real_malloc(std::size_t size);
void* __real_aligned_alloc(std::size_t alignment, std::size_t size);
void* __real_realloc(void* block, std::size_t size);
void __real_free(void* block);

void* __wrap_malloc(std::size_t size) {
    const urxe::Pause::InAllocator mark;
    return __real_malloc(size);
}

void* __wrap_aligned_alloc(std::size_t alignment, std::size_t size) {
    const urxe::Pause::InAllocator mark;
    return __real_aligned_alloc(alignment, size);
}

void* __wrap_realloc(void* block, std::size_t size) {
    const urxe::Pause::InAllocator mark;
    return __real_realloc(block, size);
}

void __wrap_free(void* block) {
    const urxe::Pause::InAllocator mark;
    __real_free(block);
}
}
