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
    // Slow processes of one device, which are stopped now and then, and whose programs leave some
    // receives unposted for long. Nothing may fail, though no QP has a retry to spare.
    std::optional<bool> is_overloaded;
    std::optional<unsigned> connections;
    bool goes_straight = true;
};

// What went wrong, beginning with the seed; empty if nothing did.
std::string play(const Scenario& scenario);
// Plays it with the straight path and without, which must differ in no packet and no counter.
std::string play_both_ways(const Scenario& scenario);
// As `play`, for conversations of which one end is killed at a random moment.
std::string play_until_killed(const Scenario& scenario);

}  // namespace urxe::sim
