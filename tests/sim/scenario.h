// One seed's worth of random connections and work, checked against the streams' models.
#pragma once

#include "tests/sim/network.h"

#include <optional>

namespace urxe::sim {

// What is left out, the seed chooses.
struct Scenario {
    std::uint64_t seed = 0;
    std::optional<Mode> mode;
    std::optional<Weather> weather;
    std::optional<ibv_qp_type> type;
};

// What went wrong, beginning with the seed; empty if nothing did.
std::string play(const Scenario& scenario);

}  // namespace urxe::sim
