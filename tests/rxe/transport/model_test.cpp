// Random work against a model. URXE_TEST_SEEDS says how many seeds to play, and
// URXE_TEST_FIRST_SEED where to begin, which is how to repeat a failure.
#include "tests/catch.h"
#include "tests/sim/scenario.h"

#include <cstdlib>

using namespace urxe;
using namespace urxe::sim;

namespace {

std::uint64_t setting(const char* name, std::uint64_t otherwise) {
    const char* text = std::getenv(name);
    return text != nullptr ? std::stoull(text) : otherwise;
}

void play_seeds(Scenario scenario, std::uint64_t count, decltype(play)& game = play) {
    const std::uint64_t first = setting("URXE_TEST_FIRST_SEED", 0);
    const std::uint64_t end = first + setting("URXE_TEST_SEEDS", count);
    for (scenario.seed = first; scenario.seed < end; ++scenario.seed) {
        CAPTURE(scenario.seed);
        REQUIRE_THAT(game(scenario), Equals(""));
    }
}

}  // namespace

TEST_CASE("Random work on QPs of every type matches the model, in any weather", "[model]") {
    play_seeds({}, 500);
}

TEST_CASE("The straight path does just what the general one does", "[model]") {
    play_seeds({.type = IBV_QPT_RC}, 200, play_both_ways);
}

TEST_CASE("With 10% loss, mixed operations deliver every byte once and in order", "[loss]") {
    play_seeds({.mode = Mode::packets, .weather = Weather{.loss = 0.1}, .type = IBV_QPT_RC}, 1000);
}

TEST_CASE("Hundreds of QPs between two overloaded processes never fail", "[crowd]") {
    play_seeds({.type = IBV_QPT_RC, .is_overloaded = true, .connections = 200}, 3);
}

TEST_CASE("A peer's report from before the last probe left does not confirm silence", "[model]") {
    CHECK_THAT(play({.seed = 16339}), Equals(""));
}

TEST_CASE("Whenever a process is killed, each message that it polled succeeds at its sender",
          "[model]") {
    play_seeds({}, 300, play_until_killed);
}
