// Guesses whether the place that a large message goes to is still in the processor's cache.
#pragma once

#include <array>
#include <cstdint>
#include <utility>

namespace urxe {

// An ordinary store first fetches its line. Where that must come from memory, a copy that bypasses
// the cache is nearly twice as fast, and pushes nothing out. Elsewhere it would only harm the
// reader.
class RecentTargets {
public:
    // Remembers the place, too.
    bool is_cold(std::uintptr_t address) {
        const std::uintptr_t block = address >> size_shift;
        // Skewed, so that buffers a power of two apart do not share an entry.
        const std::uintptr_t index = (block + block / count + block / count / count) % count;
        return std::exchange(blocks_[index], block) != block;
    }

private:
    // 16 MiB in all.
    static constexpr unsigned size_shift = 16;
    static constexpr std::size_t count = 256;

    std::array<std::uintptr_t, count> blocks_{};
};

}  // namespace urxe
