// Pinned blocks that the program frees. glibc's allocator gives memory to the system by calls that
// no hook sees.
//
// A block with a mapping of its own goes at once, so its pages are rescued first. One in a heap
// must stay what it is, since a registration cache counts on the same pages when malloc hands it
// out again. Any later `free` may trim it away, but never from under a block that is in use. So of
// the pinned blocks that are freed in an arena, the highest is held back, until a higher one takes
// its place or the last of their regions goes.
#pragma once

#include "rxe/memory/address_space.h"

namespace urxe::heap {

void free(void* block);
void* realloc(void* block, std::size_t size);
int trim(std::size_t pad, int (*malloc_trim)(std::size_t));

// Frees the held blocks that protect nothing any more. Not under the MemoryLock.
void release_held_blocks();

// For the allocator of a sanitizer, or of valgrind.
void before_poisoning(AddressRange block);

}  // namespace urxe::heap
