// The scenes in which most tests of the device play.
#pragma once

#include "tests/sim/endpoint.h"

namespace urxe::sim {

using Statuses = std::vector<ibv_wc_status>;
using Events = std::vector<ibv_event_type>;

// Both poll.
inline Statuses statuses(Cq& cq) {
    Statuses all;
    for (const ibv_wc& wc : poll_all(cq)) {
        all.push_back(wc.status);
    }
    return all;
}
inline ibv_wc only_completion(Cq& cq) {
    const std::vector<ibv_wc> all = poll_all(cq);
    expect(all.size() == 1, "the CQ has {} completions", all.size());
    return all.front();
}

struct TwoNodes {
    explicit TwoNodes(Mode mode = Mode::packets) : network(mode) {}

    // Posts one request, and waits for what becomes of it.
    ibv_wc_status run(const Endpoint& from, const Work& work) {
        from.post(work);
        network.settle();
        return only_completion(from.send_cq).status;
    }

    Xrcd xrcd{1};
    Xrcd other_xrcd{2};
    Network network;
    Node& near = network.add_node();
    Node& far = network.add_node();
};

// A client on the near node, connected to a server on the far one.
struct Pair : TwoNodes {
    explicit Pair(ibv_qp_type type = IBV_QPT_RC, const Tuning& tuning = {},
                  Mode mode = Mode::packets)
        : TwoNodes(mode), client(near, {.type = type}), server(far, {.type = type}) {
        connect(client, server, tuning);
    }

    using TwoNodes::run;
    ibv_wc_status run(const Work& work) { return run(client, work); }

    Endpoint client;
    Endpoint server;
    Buffer source{near.pd(), noise(8192)};
    Buffer target{far.pd(), 8192};
};

// A QP whose peer is the test itself, which writes each packet by hand. Both PSNs start at 100.
struct Puppet {
    explicit Puppet(ibv_qp_type type = IBV_QPT_RC, const Tuning& tuning = {})
        : end(node, {.type = type}) {
        end.connect(peer, Qpn(0x77), tuning);
    }

    // Each returns what the QP sends within a tenth of a millisecond.
    std::vector<Parcel> listen(Duration time = 100us) {
        network.run_for(time);
        return std::exchange(network.strays, {});
    }
    std::vector<Parcel> tell(const Header& header, const std::string& data = {}) {
        inject(header, data);
        return listen();
    }

    void inject(Header header, const std::string& data = {}) {
        header.destination = end.qp.number();
        node.device().receive({peer, gid_of(node.number())}, Parcel{{}, header, data}.burst());
    }

    Gid peer = gid_of(99);
    Network network{Mode::bursts};
    Node& node = network.add_node();
    Endpoint end;
    Buffer memory{node.pd(), 8192};
};

}  // namespace urxe::sim
