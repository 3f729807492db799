// `urxe stats`: the device's counters, once or as live rates.
#include "tools/urxe/commands.h"
#include "tools/urxe/inspect/device.h"
#include "tools/urxe/inspect/json.h"

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <functional>
#include <thread>

namespace urxe::cli {
namespace {

struct StatsArguments {
    bool json = false;
    bool watch = false;
    Scope scope;
};

broker::CounterTotals sum_of(const std::vector<RunningDevice>& devices) {
    broker::CounterTotals totals{};
    for (const RunningDevice& device : devices) {
        std::ranges::transform(totals, device.report.counters, totals.begin(), std::plus());
    }
    return totals;
}

Result<int> show_totals(const Scope& scope, bool json) {
    Result<std::vector<RunningDevice>> devices = find_devices(scope);
    URXE_TRY(devices);
    if (devices->empty()) {
        fmt::print(stderr, "urxe: no device is running, so all counters are zero\n");
    }
    const broker::CounterTotals totals = sum_of(*devices);
    if (json) {
        print_counters_json(totals);
        return 0;
    }
    for (std::size_t i = 0; i < totals.size(); ++i) {
        fmt::print("{:<26}{:>16}  {}\n", counter_table[i].name, totals[i],
                   counter_table[i].meaning);
    }
    return 0;
}

// Traffic counters are always shown, and the others once they are above zero.
void print_rates(const broker::CounterTotals& totals, const CounterRates& rates) {
    constexpr std::string_view clear_screen = "\033[H\033[2J";
    fmt::print("{}{:<26}{:>16}{:>16}\n", isatty(STDOUT_FILENO) != 0 ? clear_screen : "\n",
               "counter", "total", "per second");
    for (std::size_t i = 0; i < totals.size(); ++i) {
        if (totals[i] != 0 || counter_table[i].counter <= Counter::rcvd_bytes) {
            fmt::print("{:<26}{:>16}{:>16.0f}\n", counter_table[i].name, totals[i], rates[i]);
        }
    }
}

// Connects anew each time, so that it survives a removal and does not keep an idle broker alive.
Result<int> watch_rates(const Scope& scope, bool json) {
    using Clock = std::chrono::steady_clock;
    Result<broker::CounterTotals> before = find_devices(scope).map(sum_of);
    URXE_TRY(before);
    for (Clock::time_point then = Clock::now();;) {
        std::this_thread::sleep_until(then + std::chrono::seconds(1));
        Result<broker::CounterTotals> now = find_devices(scope).map(sum_of);
        URXE_TRY(now);
        const std::chrono::duration<double> elapsed = Clock::now() - then;
        then = Clock::now();
        CounterRates rates{};
        for (std::size_t i = 0; i < rates.size(); ++i) {
            // A fresh device starts from zero.
            const std::uint64_t start = std::min((*before)[i], (*now)[i]);
            rates[i] = static_cast<double>((*now)[i] - start) / elapsed.count();
        }
        json ? print_rates_json(*now, rates) : print_rates(*now, rates);
        if (std::fflush(stdout) != 0) {
            return fail_errno("cannot print");
        }
        before = std::move(now);
    }
}

}  // namespace

void add_stats(Command urxe) {
    auto arguments = std::make_shared<StatsArguments>();
    arguments->scope.add_to(
        urxe.add("stats", "Show the device's counters")
            .flag("--watch", arguments->watch, "Show rates every second, until interrupted")
            .flag("--json", arguments->json, "Print JSON; with --watch, a line a second")
            .action([arguments] {
                return (arguments->watch ? watch_rates : show_totals)(arguments->scope,
                                                                      arguments->json);
            }));
}

}  // namespace urxe::cli
