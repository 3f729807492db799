// So many turns of a polled ping-pong, for callgrind to count their instructions.
#include "tools/benchmark/ping_end.h"

#include <sys/mman.h>
#include <sys/wait.h>

#include <atomic>
#include <ctime>

// Under callgrind a program is so slow that the device would take it for absent, and do the work in
// a thread of its own. This clock moves by a step at each look, and is far ahead of the kernel's,
// so that no sleep ends.
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
extern "C" [[gnu::visibility("default")]] int clock_gettime(clockid_t /*clock*/,
                                                            timespec* time) noexcept {
    constexpr long billion = 1'000'000'000;
    static std::atomic<long> nanoseconds = billion * billion;
    const long now = nanoseconds += 500;
    *time = {now / billion, now % billion};
    return 0;
}

namespace urxe::bench {
namespace {

constexpr unsigned polls_to_take_charge = 20'000;

// What callgrind counts: from one end's post to the other's next.
[[gnu::noinline]] void take_counted_turn(VerbsEnd& end) {
    while (!end.try_to_receive()) {
    }
    end.send();
}

// Each end stays out of its turn until the message is there, so no spinning is counted.
double take_turns(const Arguments& arguments) {
    const std::size_t turns = std::stoul(arguments.at(0));
    auto* posted = static_cast<std::atomic<std::size_t>*>(::mmap(
        nullptr, sizeof(std::size_t), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
    const auto play = [&](int socket, std::size_t first) {
        pin(static_cast<int>(first % 2));
        const Device device;
        VerbsEnd end(device, device.create_cq(), socket);
        for (unsigned poll = 0; poll < polls_to_take_charge; ++poll) {
            end.poll_sends();
        }
        trade(socket, true);
        if (first == 2) {
            end.send();
            *posted = 1;
        }
        for (std::size_t turn = first; turn <= turns; turn += 2) {
            while (*posted < turn) {
            }
            take_counted_turn(end);
            *posted = turn + 1;
        }
        trade(socket, true);
    };
    play(start_partner([&](int socket) { play(socket, 1); }), 2);
    ::wait(nullptr);
    return static_cast<double>(turns);
}

}  // namespace
}  // namespace urxe::bench

int main(int argc, char** argv) {
    return urxe::bench::print_figure(urxe::bench::take_turns, std::span(argv, argc));
}
