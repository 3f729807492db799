// Has a thread that polls in vain give its core away, so that more pollers than cores all get on.
#pragma once

#include "base/gauge.h"
#include "base/speed.h"
#include "rxe/types.h"

#include <atomic>
#include <cstdint>

namespace urxe {

// How long a yield takes tells who else wants the core, and so how long to spin before the next.
//
// Threads share one without a lock, and spoil no more than an estimate. It is not thread-local,
// because LeakSanitizer can crash on the thread-local storage of a library that was dlopened.
class Yielder {
public:
    void on_hit() {
        misses_.set(0);
        spinning_since_.store(never, std::memory_order_relaxed);
    }
    void on_miss() {
        misses_.add();
        if (misses_.value() % misses_per_look == 0) [[unlikely]] {
            look();
        }
    }

private:
    static constexpr std::uint32_t misses_per_look = 16;

    URXE_APART void look();

    Gauge misses_;
    std::atomic<Time> spinning_since_ = never;
    std::atomic<Duration> patience_{};
};

}  // namespace urxe
