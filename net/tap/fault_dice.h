// Decides which faults each packet gets. The same spec and seed give the same decisions.
#pragma once

#include "net/tap/fault_spec.h"

#include <cstdint>

namespace urxe {

struct Fate {
    bool lost = false;
    bool corrupted = false;
    bool duplicated = false;
    bool reordered = false;

    bool operator==(const Fate&) const = default;
};

class FaultDice {
public:
    explicit FaultDice(const FaultSpec& spec = {}) : spec_(spec), state_(spec.seed) {}

    [[nodiscard]] const FaultSpec& spec() const { return spec_; }

    Fate roll() {
        return {.lost = happens(spec_.loss),
                .corrupted = happens(spec_.corrupt),
                .duplicated = happens(spec_.dup),
                .reordered = happens(spec_.reorder)};
    }

private:
    bool happens(double percent) {
        return percent > 0 && static_cast<double>(next() >> 11) * 0x1p-53 * 100 < percent;
    }

    // SplitMix64. Unlike the standard distributions, it is the same with every compiler.
    std::uint64_t next() {
        std::uint64_t bits = state_ += 0x9e3779b97f4a7c15;
        bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
        bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
        return bits ^ bits >> 31;
    }

    FaultSpec spec_;
    std::uint64_t state_;
};

}  // namespace urxe
