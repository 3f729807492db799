/* What programs/pinned_blocks.c loads and unloads. */
#include <stdlib.h>

_Alignas(8) char buffer[65536];

void* allocate(size_t size) {
    return malloc(size);
}

void release(void* block) {
    free(block);
}
