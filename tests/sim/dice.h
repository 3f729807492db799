// Seeded chance that comes out the same with every standard library.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <random>

namespace urxe::sim {

class Dice {
public:
    explicit Dice(std::uint64_t seed) : engine_(seed) {}

    std::uint64_t bits() { return engine_(); }
    std::uint32_t below(std::uint64_t end) { return static_cast<std::uint32_t>(bits() % end); }
    bool chance(double probability) {
        return probability > 0 && below(1'000'000) < probability * 1e6;
    }
    template <class T>
    T pick(std::initializer_list<T> choices) {
        return choices.begin()[below(choices.size())];
    }

private:
    std::mt19937_64 engine_;
};

}  // namespace urxe::sim
