// Two CM agents, joined by a seeded network that can drop, repeat and reorder.
#pragma once

#include "rxe/cm/agent.h"
#include "rxe/cm/codec.h"
#include "tests/parse_gid.h"

#include <infiniband/verbs.h>

#include <functional>
#include <map>
#include <random>
#include <vector>

namespace urxe::cm::test {

using namespace std::chrono_literals;

struct Host {
    Host(const char* text, std::uint32_t seed)
        : address(parse_gid(text)), agent(seed, seed << 16, counters) {}

    template <class What>
    [[nodiscard]] std::size_t count() const {
        return std::ranges::count_if(
            events, [](const Event& event) { return std::holds_alternative<What>(event.what); });
    }
    template <class What>
    [[nodiscard]] const What& last() const {
        return std::get<What>(events.at(events.size() - 1).what);
    }

    Gid address;
    Counters counters;
    Agent agent;
    std::vector<Event> events;
    std::function<void(const Event&)> on_event;
};

inline Req request_from(std::uint32_t qpn, Transport transport = Transport::rc) {
    return {.transport = transport, .qpn = Qpn(qpn), .mtu = IBV_MTU_1024};
}

class Network {
public:
    explicit Network(unsigned seed = 1) : random_(seed) {}

    [[nodiscard]] Route route() const { return {client.address, server.address}; }

    void run_for(Duration span) {
        const Time end = now + span;
        while (true) {
            collect(client);
            collect(server);
            const Time arrival = flying_.empty() ? never : flying_.begin()->first;
            const Time next = std::min({arrival, client.agent.deadline(), server.agent.deadline()});
            now = std::min(next, end);
            if (next > end) {
                return;
            }
            if (next == arrival) {
                deliver(flying_.extract(flying_.begin()).mapped());
            }
            client.agent.expire(now);
            server.agent.expire(now);
        }
    }

    // Lets what is on its way arrive, and no timer run out.
    void settle() { run_for(10ms); }

    // Loses the next message of this kind.
    template <class Kind>
    void lose_next() {
        doomed_.push_back(Message(Kind{}).index());
    }

    Host client{"192.0.2.2", 2};
    Host server{"192.0.2.1", 1};
    Time now;
    double loss = 0;
    double repeats = 0;
    Duration jitter{1};

private:
    void collect(Host& host) {
        while (const auto event = host.agent.next_event()) {
            host.events.push_back(*event);
            if (host.on_event) {
                host.on_event(*event);
            }
        }
        while (const auto datagram = host.agent.next_datagram()) {
            if (std::erase(doomed_, datagram->mad.message.index()) > 0 || happens(loss)) {
                continue;
            }
            do {
                flying_.emplace(now + 10us + Duration(random_() % jitter.count()), *datagram);
            } while (happens(repeats));
        }
    }

    void deliver(const Datagram& datagram) {
        Host& host = datagram.route.destination == client.address ? client : server;
        host.agent.receive(datagram.route, decode(encode(datagram.mad)).value(), now);
    }

    bool happens(double probability) { return std::bernoulli_distribution(probability)(random_); }

    std::mt19937_64 random_;
    std::multimap<Time, Datagram> flying_;
    std::vector<std::size_t> doomed_;
};

}  // namespace urxe::cm::test
