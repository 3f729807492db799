#include "net/os/signals.h"

#include "tests/catch.h"

namespace urxe {
namespace {

TEST_CASE("A signal that waits would have interrupted a read if its handler does not restart") {
    const int flags = GENERATE(0, SA_RESTART);
    const bool is_ignored = GENERATE(false, true);
    struct sigaction action{};
    action.sa_handler = is_ignored ? SIG_IGN : +[](int) {};
    action.sa_flags = flags;
    ::sigaction(SIGUSR2, &action, nullptr);

    const SignalsBlocked signals;
    CHECK_FALSE(signals.would_have_interrupted());
    REQUIRE(::raise(SIGUSR2) == 0);
    CHECK(signals.would_have_interrupted() == (flags == 0 && !is_ignored));
    CHECK_FALSE(SignalsBlocked().would_have_interrupted());  // the program had it blocked itself
}

}  // namespace
}  // namespace urxe
