// A fuzzer's bytes, read as a script. Past its end, it gives zeros.
#pragma once

#include "rxe/types.h"

#include <algorithm>

namespace urxe::fuzz {

class Input {
public:
    Input(const std::uint8_t* data, std::size_t size)
        : rest_(std::as_bytes(std::span(data, size))) {}

    [[nodiscard]] bool empty() const { return rest_.empty(); }

    Bytes take(std::size_t most = SIZE_MAX) {
        const Bytes taken = rest_.first(std::min(most, rest_.size()));
        rest_ = rest_.subspan(taken.size());
        return taken;
    }
    void fill(MutableBytes target) { std::ranges::copy(take(target.size()), target.begin()); }

    template <class T = std::uint8_t>
    T get() {
        T value{};
        fill(std::as_writable_bytes(std::span(&value, 1)));
        return value;
    }

    template <class T>
    T pick(std::initializer_list<T> choices) {
        return choices.begin()[get() % choices.size()];
    }

    // Overwrites up to three runs of something that was valid.
    void damage(MutableBytes target) {
        for (unsigned runs = pick({0, 0, 0, 1, 1, 3}); runs > 0 && !target.empty(); --runs) {
            const MutableBytes rest = target.subspan(get<std::uint16_t>() % target.size());
            fill(rest.first(std::min<std::size_t>(rest.size(), get() % 16 + 1)));
        }
    }

private:
    Bytes rest_;
};

}  // namespace urxe::fuzz
