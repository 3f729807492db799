// A number that one thread at a time changes, and that any thread or process may read.
#pragma once

#include <atomic>
#include <cstdint>

namespace urxe {

// With a single writer, a change needs no locked instruction. Zeroed memory is a valid gauge, so
// gauges can live in a page that is shared with the broker.
class Gauge {
public:
    [[nodiscard]] std::uint64_t value() const { return value_.load(std::memory_order_relaxed); }
    void set(std::uint64_t value) { value_.store(value, std::memory_order_relaxed); }
    void add(std::uint64_t amount = 1) { set(value() + amount); }
    void subtract(std::uint64_t amount = 1) { set(value() - amount); }

private:
    std::atomic<std::uint64_t> value_ = 0;
};

}  // namespace urxe
