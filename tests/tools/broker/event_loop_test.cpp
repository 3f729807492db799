#include "tools/broker/event_loop.h"
#include "net/os/fd.h"
#include "tests/catch.h"

#include <sys/eventfd.h>

#include <array>
#include <optional>

namespace urxe::broker {
namespace {

TEST_CASE("A new watch does not inherit the pending event of one that was destroyed") {
    EventLoop loop;
    const std::array<Fd, 2> ready = {Fd(eventfd(1, 0)), Fd(eventfd(1, 0))};
    const std::array<Fd, 2> silent = {Fd(eventfd(0, 0)), Fd(eventfd(0, 0))};
    std::array<std::optional<Watch>, 2> watches;
    Timer end(loop, [&] { loop.stop(); });
    bool woken = false;
    const Callback replace_both = [&] {
        for (std::size_t i = 0; i < watches.size(); ++i) {
            watches.at(i).emplace(loop, silent.at(i).get(), [&] { woken = true; });
        }
        end.set(Time{});
    };
    for (std::size_t i = 0; i < watches.size(); ++i) {
        watches.at(i).emplace(loop, ready.at(i).get(), replace_both);
    }
    loop.run();
    CHECK_FALSE(woken);
}

}  // namespace
}  // namespace urxe::broker
