// The lines that a shard has for the user. A write to stderr can block, so they wait until its lock
// is released.
#pragma once

#include "net/os/futex_lock.h"

#include <string>
#include <vector>

namespace urxe {

class Warnings {
public:
    void add(std::string_view line) noexcept;

    // Also waits for another thread that is writing them. So a program that polls a failure, and
    // aborts, has its explanation.
    void write() noexcept {
        if (is_pending_.load(std::memory_order_acquire)) [[unlikely]] {
            write_all();
        }
    }

private:
    URXE_COLD void write_all() noexcept;
    std::vector<std::string> take() noexcept;

    std::atomic<bool> is_pending_ = false;
    FutexLock writer_lock_;
    FutexLock lines_lock_;
    std::vector<std::string> lines_;
};

}  // namespace urxe
