#include "net/engine/gatherer.h"

#include "tests/catch.h"
#include "tests/sim/fixtures.h"

namespace urxe::sim {
namespace {

TEST_CASE("A stream's posts wait for a socket until they fill their datagrams") {
    const auto [length, together] =
        GENERATE(table<std::uint32_t, unsigned>({{8, 48}, {2048, 30}, {4096, 15}, {8192, 30}}));
    Pair pair(IBV_QPT_RC, {.mtu = IBV_MTU_4096});
    Gatherer gatherer;
    const auto post_waits = [&, size = length] {
        const std::uint32_t first = pair.client.qp.send_queue().tail();
        pair.client.post({.sges = {pair.source.sge(0, size)}});
        return gatherer.may_wait(pair.client.qp, first);
    };
    for (unsigned in_flight = 0; in_flight < pacing::few_in_flight; ++in_flight) {
        CHECK_FALSE(post_waits());
        gatherer.on_sent();
    }
    unsigned posted = 1;
    while (post_waits()) {
        ++posted;
    }
    CHECK(posted == together);
}

}  // namespace
}  // namespace urxe::sim
