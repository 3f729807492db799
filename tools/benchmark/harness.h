// What the benchmark's own programs share. Each prints one figure, or throws.
#pragma once

#include <fmt/format.h>
#include <sched.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <span>
#include <string>
#include <system_error>
#include <vector>

namespace urxe::bench {

using Arguments = std::vector<std::string>;
using Seconds = std::chrono::duration<double>;

inline void require(bool condition, const char* action) {
    if (!condition) {
        throw std::system_error(errno, std::generic_category(), action);
    }
}

class Stopwatch {
public:
    [[nodiscard]] double seconds() const {
        return Seconds(std::chrono::steady_clock::now() - start_).count();
    }

private:
    std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

inline double median(std::vector<double> samples) {
    std::ranges::sort(samples);
    return samples.at(samples.size() / 2);
}

// Keeps one of the processors that this process may use: the first, or the second.
inline void pin(int rank) {
    cpu_set_t set;
    require(::sched_getaffinity(0, sizeof set, &set) == 0, "sched_getaffinity");
    for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
        if (CPU_ISSET(cpu, &set) && rank-- != 0) {
            CPU_CLR(cpu, &set);
        }
    }
    require(::sched_setaffinity(0, sizeof set, &set) == 0, "two processors are needed");
}

// Runs `work` in a child that ends with this process, and gives each of the two a processor.
inline void start_peer(auto work) {
    const pid_t child = ::fork();
    require(child >= 0, "fork");
    pin(child == 0 ? 0 : 1);
    if (child == 0) {
        ::prctl(PR_SET_PDEATHSIG, SIGKILL);
        work();
        ::_exit(0);
    }
}

inline int print_figure(double (*measure)(const Arguments&), std::span<char*> argv) {
    try {
        fmt::print("{:.6f}\n", measure({argv.begin() + 1, argv.end()}));
        return 0;
    } catch (const std::exception& error) {
        std::fprintf(stderr, "%s: %s\n", argv[0], error.what());
        return 1;
    }
}

}  // namespace urxe::bench
