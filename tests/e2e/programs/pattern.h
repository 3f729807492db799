/* Test data in which a shift shows, and so does data that was made with another seed. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

static inline unsigned char pattern_at(uint32_t index, uint32_t seed) {
    return (unsigned char)((index * 2654435761U >> 13) + seed);
}

static inline void fill_pattern(unsigned char* bytes, uint32_t size, uint32_t seed) {
    for (uint32_t i = 0; i < size; ++i) {
        bytes[i] = pattern_at(i, seed);
    }
}

static inline bool has_pattern(const unsigned char* bytes, uint32_t size, uint32_t seed) {
    for (uint32_t i = 0; i < size; ++i) {
        if (bytes[i] != pattern_at(i, seed)) {
            return false;
        }
    }
    return true;
}
