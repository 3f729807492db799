// How work adds up over threads and CQs. Figures are in millions of small messages a second.
#include "tools/benchmark/verbs.h"

#include <future>

namespace urxe::bench {
namespace {

// Runs `work` for each end in a thread with a processor of its own, and adds the results.
double in_threads(const std::vector<Endpoint>& ends, auto work) {
    std::vector<std::future<double>> results;
    results.reserve(ends.size());
    for (const Endpoint& end : ends) {
        results.push_back(std::async(std::launch::async, [&, rank = results.size()]() -> double {
            pin(static_cast<int>(rank));
            return work(end);
        }));
    }
    double sum = 0;
    for (std::future<double>& result : results) {
        sum += result.get();
    }
    return sum;
}

double total_write_rate(const std::vector<Endpoint>& ends, double seconds) {
    return in_threads(
        ends, [&](const Endpoint& end) { return write_rate(end, small_message, seconds) / 1e6; });
}

std::pair<Endpoint, Endpoint> make_loop(const Device& device, ibv_cq* one, ibv_cq* other) {
    std::pair ends{Endpoint(device, one), Endpoint(device, other)};
    ends.first.connect_to(ends.second.card());
    ends.second.connect_to(ends.first.card());
    return ends;
}

double within_a_process(std::size_t threads, double seconds) {
    const Device device;
    std::vector<Endpoint> ends;
    while (ends.size() < threads) {
        ibv_cq* cq = device.create_cq();
        ends.push_back(make_loop(device, cq, cq).first);
    }
    return total_write_rate(ends, seconds);
}

std::vector<Endpoint> join(int socket, std::size_t count) {
    const Device device;
    std::vector<Endpoint> ends;
    while (ends.size() < count) {
        ends.push_back(Endpoint(device, device.create_cq()).connected_over(socket));
    }
    return ends;
}

// A writer shares its processor with the thread that polls for it in the other process. So two
// writers have twice the processors of one.
double between_processes(std::size_t threads, double seconds) {
    const int socket = start_partner([&](int own) {
        in_threads(join(own, threads), [](const Endpoint& end) -> double {
            for (;;) {
                reap(end.cq());
            }
        });
    });
    return total_write_rate(join(socket, threads), seconds);
}

// One thread sends back and forth between two QPs, which have one CQ or two.
double ping_pong(std::size_t cqs, double seconds) {
    const Device device;
    ibv_cq* cq = device.create_cq();
    auto [sender, receiver] = make_loop(device, cq, cqs == 1 ? cq : device.create_cq());
    double messages = 0;
    const Stopwatch watch;
    for (; watch.seconds() < seconds; ++messages) {
        receiver.post_receive();
        sender.post(IBV_WR_SEND);
        for (std::size_t count = 0; count < 2;) {
            count += reap(count == 0 ? receiver.cq() : sender.cq());
        }
        std::swap(sender, receiver);
    }
    return messages / watch.seconds() / 1e6;
}

double measure(const Arguments& arguments) {
    for (const auto& [name, take] : {std::pair{"within", &within_a_process},
                                     {"between", &between_processes},
                                     {"loop", &ping_pong}}) {
        if (is_command(arguments, name, 2)) {
            return take(std::stoul(arguments[1]), std::stod(arguments[2]));
        }
    }
    throw std::invalid_argument(
        "usage: threads_probe within THREADS SECONDS | between THREADS SECONDS | loop CQS SECONDS");
}

}  // namespace
}  // namespace urxe::bench

int main(int argc, char** argv) {
    return urxe::bench::print_figure(urxe::bench::measure, std::span(argv, argc));
}
