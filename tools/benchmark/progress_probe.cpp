// How fast a program is served that does not poll all the time.
#include "tools/benchmark/verbs.h"

#include <thread>

namespace urxe::bench {
namespace {

using namespace std::chrono_literals;

constexpr Seconds work_between_polls = 50us;
constexpr Seconds time_to_grow_quiet = 1s;
constexpr Seconds time_between_reads = 20ms;

Endpoint join(int socket, int processor) {
    pin(processor);
    const Device device;
    return Endpoint(device, device.create_cq()).connected_over(socket);
}

// In Gb/s. The target sleeps that long between polls, or never polls if it is 0.
double writes_into_poller(std::size_t microseconds, double seconds) {
    const int socket = start_partner([&](int own) {
        const Endpoint target = join(own, 0);
        while (microseconds > 0) {
            std::this_thread::sleep_for(std::chrono::microseconds(microseconds));
            reap(target.cq());
        }
        ::pause();
    });
    return bandwidth(join(socket, 1), seconds);
}

double time_a_read(const Endpoint& client) {
    return microseconds_of([&] {
        client.post(IBV_WR_RDMA_READ);
        await(client.cq(), 1);
    });
}

// The first read is only to set up the path.
void read_on_demand(int socket) {
    const Endpoint client = join(socket, 0);
    time_a_read(client);
    for (;;) {
        trade(socket, true);
        trade(socket, time_a_read(client));
    }
}

// In microseconds. The server computes between polls, and now and then one client reads.
double read_by_quiet_client(std::size_t clients, double seconds) {
    std::vector<int> sockets(clients);
    std::ranges::generate(sockets, [] { return start_partner(read_on_demand); });
    pin(1);
    const Device device;
    ibv_cq* cq = device.create_cq();
    for (const int socket : sockets) {
        Endpoint(device, cq).connected_over(socket);
    }
    const std::jthread server([&](const std::stop_token& stop) {
        for (; !stop.stop_requested(); compute_for(work_between_polls)) {
            reap(cq);
        }
    });
    std::this_thread::sleep_for(time_to_grow_quiet);
    std::size_t turn = 0;
    return median_over(seconds, [&] {
        const int socket = sockets[turn++ % clients];
        std::this_thread::sleep_for(time_between_reads);
        trade(socket, true);
        return trade(socket, 0.0);
    });
}

// Has a CQ for each QP. At each event it polls them all, and answers what has come.
void answer_at_events(int socket, std::size_t cqs) {
    pin(0);
    const Device device;
    auto* channel = made(ibv_create_comp_channel(device.context), "ibv_create_comp_channel");
    std::vector<Endpoint> ends;
    while (ends.size() < cqs) {
        ends.push_back(
            Endpoint(device, device.create_cq(stream_depth, channel)).connected_over(socket));
        ends.back().post_receive();
        succeed(ibv_req_notify_cq(ends.back().cq(), 0), "ibv_req_notify_cq");
    }
    trade(socket, true);
    for (;;) {
        ibv_cq* source = nullptr;
        void* unused = nullptr;
        require(ibv_get_cq_event(channel, &source, &unused) == 0, "ibv_get_cq_event");
        ibv_ack_cq_events(source, 1);
        succeed(ibv_req_notify_cq(source, 0), "ibv_req_notify_cq");
        for (const Endpoint& end : ends) {
            reap(end.cq(), [&](const ibv_wc& completion) {
                if (completion.opcode == IBV_WC_RECV) {
                    end.post_receive();
                    end.post(IBV_WR_SEND);
                }
            });
        }
    }
}

// In microseconds, for a request on each QP in turn. Between two, the server goes back to sleep.
double round_trip_to_sleeper(std::size_t cqs, double seconds) {
    const int socket = start_partner([&](int own) { answer_at_events(own, cqs); });
    pin(1);
    const Device device;
    ibv_cq* cq = device.create_cq();
    std::vector<Endpoint> ends;
    while (ends.size() < cqs) {
        ends.push_back(Endpoint(device, cq).connected_over(socket));
    }
    trade(socket, true);
    std::size_t turn = 0;
    return median_over(seconds, [&] {
        const Endpoint& end = ends[turn++ % cqs];
        end.post_receive();
        compute_for(work_between_polls);
        return microseconds_of([&] {
            end.post(IBV_WR_SEND);
            await(cq, 2);
        });
    });
}

double measure(const Arguments& arguments) {
    for (const auto& [name, take] : {std::pair{"poller", &writes_into_poller},
                                     {"clients", &read_by_quiet_client},
                                     {"events", &round_trip_to_sleeper}}) {
        if (is_command(arguments, name, 2)) {
            return take(std::stoul(arguments[1]), std::stod(arguments[2]));
        }
    }
    throw std::invalid_argument(
        "usage: progress_probe poller MICROSECONDS SECONDS | clients CLIENTS SECONDS | events CQS "
        "SECONDS");
}

}  // namespace
}  // namespace urxe::bench

int main(int argc, char** argv) {
    return urxe::bench::print_figure(urxe::bench::measure, std::span(argv, argc));
}
