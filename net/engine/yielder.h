// Has a thread that polls in vain give its core away, so that more pollers than cores all get on.
#pragma once

#include "rxe/types.h"

#include <cstdint>

namespace urxe {

// One for each thread. How long a yield takes tells who else wants the core, and so how long to
// spin before the next.
class Yielder {
public:
    void on_hit() {
        misses_ = 0;
        spinning_since_ = never;
    }
    void on_miss() {
        if (++misses_ % misses_per_look == 0) [[unlikely]] {
            look();
        }
    }

private:
    static constexpr std::uint32_t misses_per_look = 16;

    void look();

    std::uint32_t misses_ = 0;
    Time spinning_since_ = never;
    Duration patience_{};
};

}  // namespace urxe
