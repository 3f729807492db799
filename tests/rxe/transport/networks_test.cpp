// Streams over links with a rate, a delay, a queue that marks or drops, and packets out of order.
#include "tests/catch.h"
#include "tests/sim/fixtures.h"

#include <algorithm>
#include <deque>
#include <numeric>
#include <vector>

using namespace urxe;
using namespace urxe::sim;

namespace {

// Hosts that each keep two messages on their way to one sink, behind a bottleneck.
class Incast {
public:
    Incast(unsigned sources, ibv_wr_opcode opcode, std::size_t size, const Bottleneck& bottleneck,
           const Tuning& tuning = {.mtu = IBV_MTU_4096}, unsigned qps_of_each = 1)
        : port(network.bottlenecks[gid_of(1)] = bottleneck), size_(size) {
        for (unsigned host = 0; host < sources; ++host) {
            Node& source = network.add_node();
            const bool reads = opcode == IBV_WR_RDMA_READ;
            Node& requester = reads ? sink : source;
            Node& responder = reads ? source : sink;
            const Buffer& local = buffers_.emplace_back(requester.pd(), size);
            const Buffer& remote = buffers_.emplace_back(responder.pd(), size);
            for (unsigned qp = 0; qp < qps_of_each; ++qp) {
                flows_.push_back({Endpoint(requester), {opcode, {local.sge()}, remote.at()}});
                connect(flows_.back().end, Endpoint(responder), tuning);
            }
        }
    }

    // Returns each flow's share of the bottleneck's rate.
    std::vector<double> run_for(Duration time) {
        const double messages = port.bits_per_second / 8 / static_cast<double>(size_) *
                                std::chrono::duration<double>(time).count();
        std::vector<double> shares(flows_.size());
        const Time end = network.now() + time;
        do {
            for (std::size_t i = 0; i < flows_.size(); ++i) {
                shares[i] += flows_[i].refill() / messages;
            }
        } while (network.step(end));
        return shares;
    }

    [[nodiscard]] std::uint64_t count(Counter counter) const {
        std::uint64_t sum = 0;
        for (const Buffer& buffer : buffers_) {
            for (const Shard* shard : buffer.mr().device().shards()) {
                sum += &buffer.mr().device() == &sink.device() ? 0 : shard->counters()[counter];
            }
        }
        return sum + sink.count(counter);
    }

    Network network;
    Node& sink = network.add_node();
    Bottleneck& port;

private:
    struct Flow {
        // Returns how many have completed.
        unsigned refill() {
            const Statuses done = statuses(end.send_cq);
            expect(done == Statuses(done.size(), IBV_WC_SUCCESS), "{}", end.node.explanations);
            while (end.qp.send_queue().size() < 2) {
                end.post(work);
            }
            return static_cast<unsigned>(done.size());
        }

        Endpoint end;
        Work work;
    };

    std::size_t size_;
    std::deque<Buffer> buffers_;
    std::vector<Flow> flows_;
};

double sum_of(const std::vector<double>& shares) {
    return std::accumulate(shares.begin(), shares.end(), 0.0);
}

constexpr std::size_t kib = 1024;

}  // namespace

TEST_CASE("Eight senders share a marking bottleneck fairly, with a short queue and no loss") {
    const auto opcode = GENERATE(IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ);
    Incast incast(8, opcode, 256 * kib,
                  {.bits_per_second = 10e9, .most_queued = 4ms, .marks_from = 200us});
    incast.network.weather.latency = 50us;
    incast.network.step_time = 5us;
    incast.run_for(10ms);
    incast.port.total_queueing = {};
    incast.port.passed = 0;
    const std::vector<double> shares = incast.run_for(40ms);
    const auto queueing = incast.port.total_queueing / incast.port.passed;
    CAPTURE(opcode, shares, queueing.count());
    // Reads have a rate and no window, which is less exact.
    const bool reads = opcode == IBV_WR_RDMA_READ;
    CHECK(sum_of(shares) > (reads ? 0.8 : 0.95));
    CHECK(std::ranges::min(shares) > 0.6 * std::ranges::max(shares));
    CHECK(queueing < (reads ? 800us : 350us));
    CHECK(incast.port.dropped == 0);
    CHECK(incast.count(Counter::np_cnp_sent) > 0);
    CHECK(incast.count(Counter::np_ecn_marked_roce_packets) >= incast.count(Counter::np_cnp_sent));
    CHECK(incast.count(Counter::rp_cnp_handled) > 0);
}

TEST_CASE("Long reads find the rate of a slow and distant link") {
    const auto [rate, latency] =
        GENERATE(table<double, Duration>({{300e6, 20ms}, {300e6, 1ms}, {100e6, 5ms}}));
    Incast link(1, IBV_WR_RDMA_READ, 4096 * kib, {.bits_per_second = rate, .most_queued = 20ms});
    link.network.weather.latency = latency;
    link.network.step_time = 20us;
    CAPTURE(rate, latency.count());
    CHECK(sum_of(link.run_for(3s)) > 0.7);
}

TEST_CASE("Long reads on many QPs share a slow link, and none runs out of retries") {
    const unsigned qps = GENERATE(2, 8, 128);
    const Duration queue = GENERATE(3ms, 40ms);
    Incast link(1, IBV_WR_RDMA_READ, 1024 * kib, {.bits_per_second = 100e6, .most_queued = queue},
                {.mtu = IBV_MTU_4096}, qps);
    link.network.step_time = 100us;
    CAPTURE(qps, queue.count());
    CHECK(sum_of(link.run_for(5s)) > 0.7);
}

TEST_CASE_METHOD(TwoNodes, "Long reads do not keep another QP's request waiting") {
    network.bottlenecks[gid_of(1)] = {.bits_per_second = 100e6, .most_queued = 1ms};
    const Buffer source(far.pd(), 1 << 20);
    const Buffer landing(near.pd(), 1 << 20);
    const Endpoint reader(near);
    const Endpoint other(near);
    connect(reader, Endpoint(far));
    connect(other, Endpoint(far));
    for (int count = 0; count < 8; ++count) {
        reader.post({IBV_WR_RDMA_READ, {landing.sge()}, source.at()});
    }
    network.run_for(50ms);
    other.post({IBV_WR_RDMA_WRITE, {landing.sge(0, 8)}, source.at()});
    network.run_for(100us);
    CHECK(far.count(Counter::rcvd_bytes) == 8);
}

TEST_CASE("Neighbours that swap places are not sent again") {
    const auto opcode = GENERATE(IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ);
    Incast link(1, opcode, 256 * kib, {.bits_per_second = 1e9, .most_queued = 1s}, {});
    link.network.weather = {.swap = 0.02, .latency = 100us};
    link.network.step_time = 5us;
    CHECK(sum_of(link.run_for(50ms)) > 0.85);
    CHECK(link.count(Counter::out_of_seq_request) + link.count(Counter::implied_nak_seq_err) == 0);
}

TEST_CASE("A gap that stays is a loss, and is repaired before the first probe") {
    Pair pair;
    const auto opcode = GENERATE(IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ);
    bool has_lost = false;
    pair.network.loses = [&](const Header& header) {
        return header.psn == Psn(101) && !std::exchange(has_lost, true);
    };
    CHECK(pair.run({opcode, {pair.source.sge(0, 3072)}, pair.target.at()}) == IBV_WC_SUCCESS);
    CHECK(has_lost);
    CHECK(pair.near.count(Counter::tail_probes) == 0);
    CHECK((pair.source.data.substr(0, 3072) == pair.target.data.substr(0, 3072)));
}

TEST_CASE_METHOD(TwoNodes, "A read is one request however long, and a write does not overtake it") {
    const Endpoint client(near);
    connect(client, Endpoint(far), {.max_rd_atomic = 1});
    const Buffer source(far.pd(), noise(1 << 20));
    const Buffer landing(near.pd(), 1 << 20);
    const Buffer patch(near.pd(), "patched!");
    unsigned requests = 0;
    network.room = 1;
    network.loses = [&](const Header& header) {
        requests += header.operation == Operation::read ? 1 : 0;
        return false;
    };
    client.post({IBV_WR_RDMA_READ, {landing.sge()}, source.at()});
    client.post({IBV_WR_RDMA_WRITE, {patch.sge()}, source.at((1 << 20) - 8)});
    network.settle();
    CHECK(statuses(client.send_cq) == Statuses(2, IBV_WC_SUCCESS));
    CHECK(requests == 1);
    CHECK((landing.data == noise(1 << 20)));
}

TEST_CASE("Reads that take half of the PSNs each arrive, also after a loss at their start") {
    Pair pair(IBV_QPT_RC, {.mtu = IBV_MTU_256}, Mode::direct);
    // Nothing touches this memory, since the landing place discards what it gets.
    constexpr std::uintptr_t address = std::uintptr_t{1} << 40;
    const Mr& source =
        must(Mr::create(pair.far.pd(), {address, limits::max_message, address, all_rights}));
    const Mr& landing = must(Mr::create_null(pair.near.pd()));
    bool has_lost = false;
    pair.network.loses = [&](const Header& header) {
        return is_response(header.operation) && !std::exchange(has_lost, true);
    };
    const Work read{IBV_WR_RDMA_READ,
                    {{0, limits::max_message, landing.key().value()}},
                    {address, source.key()}};
    pair.client.post(read);
    pair.client.post(read);
    pair.network.settle();
    CHECK(statuses(pair.client.send_cq) == Statuses(2, IBV_WC_SUCCESS));
}

TEST_CASE("Only reliable QPs say that they can slow down, and only their peers can make them") {
    const auto type = GENERATE(IBV_QPT_RC, IBV_QPT_UC);
    Puppet puppet(type);
    puppet.end.post({});
    const bool is_rc = type == IBV_QPT_RC;
    CHECK(puppet.listen().at(0).route.ecn() == (is_rc ? Route::ecn_capable : 0));
    puppet.inject({.operation = Operation::congestion_notification});
    puppet.peer = gid_of(98);
    puppet.inject({.operation = Operation::congestion_notification});
    CHECK(puppet.node.count(Counter::rp_cnp_handled) == (is_rc ? 1 : 0));
    CHECK(puppet.node.count(Counter::rp_cnp_ignored) == (is_rc ? 1 : 2));
}
