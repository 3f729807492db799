// What the benchmark's own programs share. Each prints one figure, or throws.
#pragma once

#include <fmt/format.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <csignal>
#include <fstream>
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

inline void compute_for(Seconds time) {
    for (const Stopwatch watch; watch.seconds() < time.count();) {
    }
}

inline double median(std::vector<double> samples) {
    std::ranges::sort(samples);
    return samples.at(samples.size() / 2);
}

// Takes a sample again and again for that long, and at least once.
inline double median_over(double seconds, auto take_sample) {
    std::vector<double> samples;
    for (const Stopwatch watch; samples.empty() || watch.seconds() < seconds;) {
        samples.push_back(take_sample());
    }
    return median(samples);
}

inline double microseconds_of(auto work) {
    const Stopwatch watch;
    work();
    return watch.seconds() * 1e6;
}

// Keeps one of the processors that this thread may use: the first, or the second.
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

// Runs `work` in a child that ends with this process.
inline void start_child(auto work) {
    const pid_t child = ::fork();
    require(child >= 0, "fork");
    if (child == 0) {
        ::prctl(PR_SET_PDEATHSIG, SIGKILL);
        work();
        ::_exit(0);
    }
}

// The same, and gives each of the two a processor.
inline void start_peer(auto work) {
    start_child([&] {
        pin(0);
        work();
    });
    pin(1);
}

// Starts a child whose `work` takes one end of a socket pair, and returns the other end.
inline int start_partner(auto work) {
    std::array<int, 2> sockets{};
    require(::socketpair(AF_UNIX, SOCK_STREAM, 0, sockets.data()) == 0, "socketpair");
    start_child([&] { work(sockets[1]); });
    ::close(sockets[1]);
    return sockets[0];
}

// Gives the other process a value, and returns the one that it gave.
template <class T>
T trade(int socket, T value) {
    require(::send(socket, &value, sizeof value, 0) == sizeof value &&
                ::recv(socket, &value, sizeof value, MSG_WAITALL) == sizeof value,
            "the other process has gone");
    return value;
}

// The figure behind `label` in a file such as /proc/meminfo.
inline double read_figure(const char* path, std::string_view label) {
    std::ifstream file(path);
    for (std::string word; file >> word && word != label;) {
    }
    double figure = 0;
    require(static_cast<bool>(file >> figure), path);
    return figure;
}

inline bool is_command(const Arguments& arguments, std::string_view name, std::size_t values) {
    return arguments.size() == values + 1 && arguments[0] == name;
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
