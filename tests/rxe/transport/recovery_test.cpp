// Reliable QPs whose peers are silent, slow, not ready or overrun.
#include "tests/catch.h"
#include "tests/sim/fixtures.h"

using namespace urxe;
using namespace urxe::sim;

namespace {

Duration time_until_completion(Network& network, const Cq& cq) {
    const Time start = network.now();
    while (cq.empty() && network.step()) {
    }
    return network.now() - start;
}

// Keeps `depth` requests outstanding on each endpoint, until each has completed `count`.
Duration stream(Network& network, const std::vector<std::pair<Endpoint, Work>>& senders,
                unsigned depth, unsigned count) {
    const Time start = network.now();
    std::vector<unsigned> posted(senders.size());
    std::vector<unsigned> done(senders.size());
    while (std::ranges::min(done) < count) {
        for (std::size_t i = 0; i < senders.size(); ++i) {
            const auto& [end, work] = senders[i];
            for (const ibv_wc_status status : statuses(end.send_cq)) {
                expect(status == IBV_WC_SUCCESS, "{}", end.node.explanations);
                ++done[i];
            }
            for (; posted[i] < std::min(count, done[i] + depth); ++posted[i]) {
                end.post(work);
            }
        }
        network.step(network.now() + 1h);
    }
    return network.now() - start;
}

}  // namespace

TEST_CASE("A silent peer costs retry_cnt + 1 timeouts, none shorter than the floor") {
    const auto [timeout, retries] =
        GENERATE(table<std::uint8_t, std::uint8_t>({{14, 7}, {18, 0}, {1, 3}}));
    Pair pair(IBV_QPT_RC, {.timeout = timeout, .retry_cnt = retries});
    pair.network.weather.loss = 1;
    pair.client.post({});
    pair.client.post({});
    const Duration each(4096L << std::max(timeout, limits::min_ack_timeout));
    CHECK(time_until_completion(pair.network, pair.client.send_cq) / each == retries + 1);
    CHECK(statuses(pair.client.send_cq) == Statuses{IBV_WC_RETRY_EXC_ERR, IBV_WC_WR_FLUSH_ERR});
    CHECK_THAT(pair.near.explanations, Contains("did not answer"));
    pair.network.settle();
    CHECK(pair.near.is_at_rest());
}

TEST_CASE("Losses among lone requests do not make later probes slower") {
    Pair pair;
    pair.network.weather.loss = 0.1;
    constexpr unsigned count = 2000;
    const Duration took =
        stream(pair.network, {{pair.client, {.opcode = IBV_WR_RDMA_WRITE}}}, 1, count);
    CHECK(took < count * 500us);  // one in five waits for a probe, which is due after 1 ms
}

TEST_CASE("Probes stop once a long round trip is learnt") {
    Pair pair;
    pair.network.weather.latency = 10ms;
    const Counters& counters = pair.near.shard().counters();
    stream(pair.network, {{pair.client, {.opcode = IBV_WR_RDMA_WRITE}}}, 1, 30);
    const std::uint64_t while_learning = counters[Counter::tail_probes];
    stream(pair.network, {{pair.client, {.opcode = IBV_WR_RDMA_WRITE}}}, 1, 30);
    CHECK(while_learning > 0);
    CHECK(counters[Counter::tail_probes] == while_learning);
}

TEST_CASE("On a path that loses packets, a QP repeats its last ACK before it goes") {
    Pair pair;
    const bool is_losing = GENERATE(true, false);
    if (is_losing) {
        pair.server.qp.path().window().note_losing();
    }
    pair.network.loses = [](const Header& header) { return is_response(header.operation); };
    pair.client.post({.opcode = IBV_WR_RDMA_WRITE});
    pair.network.run_for(100us);

    pair.network.loses = nullptr;
    pair.far.shard().scheduler().unpark_all();
    pair.far.shard().transmit();
    pair.server.move_to(IBV_QPS_RESET);
    pair.network.settle();
    CHECK(statuses(pair.client.send_cq) ==
          Statuses{is_losing ? IBV_WC_SUCCESS : IBV_WC_RETRY_EXC_ERR});
}

TEST_CASE("With a timeout of 0 a request waits for ever") {
    Pair pair(IBV_QPT_RC, {.timeout = 0, .retry_cnt = 0});
    pair.network.weather.loss = 1;
    pair.client.post({IBV_WR_RDMA_WRITE});
    pair.network.run_for(100s);
    pair.network.weather.loss = 0;
    pair.network.settle();
    CHECK(statuses(pair.client.send_cq) == Statuses{IBV_WC_SUCCESS});
}

TEST_CASE("However long an outage and the round trip, work goes on within a second of its end") {
    Pair pair(IBV_QPT_RC, {.timeout = 0});
    pair.network.weather.latency = 50ms;
    stream(pair.network, {{pair.client, {.opcode = IBV_WR_RDMA_WRITE}}}, 1, 30);
    pair.network.weather.loss = 1;
    pair.client.post({IBV_WR_RDMA_WRITE});
    pair.network.run_for(GENERATE(60s, 65s));
    pair.network.weather.loss = 0;
    CHECK(time_until_completion(pair.network, pair.client.send_cq) < 1s);
}

TEST_CASE("A stopped peer that the link can see is waited for, and a missing QP is not") {
    Pair pair(IBV_QPT_RC, {}, Mode::bursts);
    pair.far.is_stopped = true;
    pair.client.post({IBV_WR_RDMA_WRITE, {pair.source.sge()}, pair.target.at()});
    pair.network.run_for(10min);
    CHECK(pair.client.send_cq.empty());
    pair.far.is_stopped = false;
    pair.network.settle();
    CHECK(statuses(pair.client.send_cq) == Statuses{IBV_WC_SUCCESS});

    must(pair.far.device().destroy(pair.server.qp));
    CHECK(pair.run({}) == IBV_WC_RETRY_EXC_ERR);
    CHECK(pair.far.count(Counter::drop_no_qp) > 0);
}

TEST_CASE("Within one device a stopped peer is waited for over UDP too, and a dead one is not") {
    Pair pair(IBV_QPT_RC, {.retry_cnt = 0});
    pair.network.is_one_device = true;
    pair.far.is_stopped = true;
    pair.client.post({IBV_WR_RDMA_WRITE, {pair.source.sge()}, pair.target.at()});
    pair.network.run_for(1min);
    CHECK(pair.client.send_cq.empty());
    pair.far.is_stopped = false;
    pair.network.settle();
    CHECK(statuses(pair.client.send_cq) == Statuses{IBV_WC_SUCCESS});

    pair.network.kill(pair.far);
    pair.client.post({});
    CHECK(time_until_completion(pair.network, pair.client.send_cq) / Duration(4096 << 14) == 1);
    CHECK(statuses(pair.client.send_cq) == Statuses{IBV_WC_RETRY_EXC_ERR});
}

TEST_CASE("Within one device, a network that loses everything still spends the retries") {
    Pair pair;
    pair.network.is_one_device = true;
    pair.network.weather.loss = 1;
    pair.client.post({});
    CHECK(time_until_completion(pair.network, pair.client.send_cq) / Duration(4096 << 14) == 8);
    CHECK(statuses(pair.client.send_cq) == Statuses{IBV_WC_RETRY_EXC_ERR});
}

TEST_CASE("A late answer to an earlier inquiry confirms no silence") {
    Pair pair(IBV_QPT_RC, {.retry_cnt = 0});
    pair.network.is_one_device = true;
    QpReport early = pair.server.qp.report();
    early.asked_at = pair.network.now().time_since_epoch();
    pair.far.is_stopped = true;
    pair.client.post({IBV_WR_RDMA_WRITE});
    pair.network.run_for(20ms);
    pair.near.shard().inquiries().learn(early);
    pair.network.run_for(1s);
    CHECK(pair.client.send_cq.empty());
}

TEST_CASE_METHOD(TwoNodes, "An ACK that a socket may have dropped is owed until its QP is reset") {
    network.is_one_device = true;
    const Endpoint client(near);
    const Endpoint server(far);
    connect(client, server);
    CHECK(run(client, {IBV_WR_RDMA_WRITE}) == IBV_WC_SUCCESS);
    const bool is_reset = GENERATE(true, false);
    if (is_reset) {
        server.move_to(IBV_QPS_RESET);
    }
    CHECK(far.kill().size() == (is_reset ? 0 : 1));
}

TEST_CASE("A datagram does not queue behind a request that waits for the same peer") {
    Pair pair(IBV_QPT_RC, {}, Mode::bursts);
    const Endpoint sender(pair.near, {.type = IBV_QPT_UD});
    const Endpoint receiver(pair.far, {.type = IBV_QPT_UD});
    connect(sender, receiver);
    pair.network.room = 1;
    pair.far.is_stopped = true;
    pair.client.post({IBV_WR_RDMA_WRITE});
    pair.client.post({IBV_WR_RDMA_WRITE});
    const Ah& address = must(Ah::create(pair.near.pd(), address_vector(gid_of(2))));
    sender.post({.qp = receiver.qp.number(), .extras = {.ah = &address}});
    pair.network.run_for(1ms);
    CHECK(sender.send_cq.empty());
    pair.network.drops_datagrams = true;
    pair.network.run_for(1ms);
    CHECK(statuses(sender.send_cq) == Statuses{IBV_WC_SUCCESS});
}

TEST_CASE("A retry after RNR that finds no room beside a stream is no silence") {
    Pair pair(IBV_QPT_RC, {.timeout = 13, .retry_cnt = 0}, GENERATE(Mode::bursts, Mode::packets));
    pair.network.room = 1;
    pair.network.step_time = 100us;
    pair.client.post({.sges = {pair.source.sge()}});
    const Endpoint other(pair.near);
    connect(other, Endpoint(pair.far));
    const Work write{IBV_WR_RDMA_WRITE, {pair.source.sge()}, pair.target.at()};
    CHECK(stream(pair.network, {{other, write}}, 16, 2000) > 100ms);
    CHECK(pair.client.send_cq.empty());
    pair.server.receive({pair.target.sge()});
    pair.network.settle();
    CHECK(statuses(pair.client.send_cq) == Statuses{IBV_WC_SUCCESS});
}

TEST_CASE("A request that is never answered names the mistake in its connection") {
    TwoNodes scene(GENERATE(Mode::direct, Mode::packets));
    const Endpoint client(scene.near);
    const Endpoint server(scene.near);
    client.connect(server);
    std::string reason;
    SECTION("no such QP") {
        must(scene.near.device().destroy(server.qp));
        reason = "does not exist";
    }
    SECTION("a peer that is not ready") {
        server.connect(client, {}, IBV_QPS_INIT);
        reason = "is in INIT, and not yet in RTR";
    }
    SECTION("a peer that talks to another") {
        server.connect(server);
        reason = "not to this one";
    }
    SECTION("a peer that expects an earlier PSN") {
        server.connect(client, {.psn = 0x10});
        reason = "expects 0x10;";
    }
    SECTION("a peer that expects a later PSN") {
        server.connect(client, {.psn = 0x1000});
        reason = "expects 0x1000;";
    }
    CHECK(scene.run(client, {IBV_WR_RDMA_WRITE}) == IBV_WC_RETRY_EXC_ERR);
    CHECK_THAT(scene.near.explanations, Contains(reason));
}

TEST_CASE_METHOD(TwoNodes, "Ends with different MTUs fail at the first long message, and say why") {
    const Endpoint client(near);
    const Endpoint server(far);
    client.connect(server, {.mtu = GENERATE(IBV_MTU_512, IBV_MTU_2048)});
    server.connect(client, {.mtu = IBV_MTU_1024});
    const Buffer source(near.pd(), 8192);
    const Buffer target(far.pd(), 8192);
    const auto opcode = GENERATE(IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ);
    const std::size_t length = GENERATE(2048, 8192);
    CHECK(run(client, {opcode, {source.sge(0, length)}, target.at()}) ==
          (opcode == IBV_WR_RDMA_READ ? IBV_WC_BAD_RESP_ERR : IBV_WC_REM_INV_REQ_ERR));
    CHECK_THAT(near.explanations + far.explanations, Contains("the MTUs disagree"));
}

TEST_CASE("A send is tried rnr_retry + 1 times on a peer that has no receive") {
    const auto retries = static_cast<std::uint8_t>(GENERATE(0, 1, 6));
    Pair pair(IBV_QPT_RC, {.rnr_retry = retries}, GENERATE(Mode::packets, Mode::direct));
    const auto opcode = GENERATE(IBV_WR_SEND, IBV_WR_RDMA_WRITE_WITH_IMM);
    CHECK(pair.run({opcode, {pair.source.sge()}, pair.target.at()}) == IBV_WC_RNR_RETRY_EXC_ERR);
    CHECK(pair.far.count(Counter::send_rnr_err) == retries + 1U);
    CHECK(pair.server.qp.state() == IBV_QPS_RTS);
    CHECK_THAT(pair.near.explanations, Contains("no receive was posted"));
}

TEST_CASE("With rnr_retry 7 a send waits for ever, says so, and holds up no other QP") {
    Pair pair(IBV_QPT_RC, {.min_rnr_timer = 24});
    const Buffer large(pair.near.pd(), noise(1 << 20));
    const Buffer landing(pair.far.pd(), 1 << 20);
    pair.client.post({.sges = {large.sge()}});
    const Endpoint other(pair.near);
    connect(other, Endpoint(pair.far));
    other.post({IBV_WR_RDMA_WRITE, {large.sge()}, landing.at()});
    CHECK(time_until_completion(pair.network, other.send_cq) < 1ms);

    pair.network.run_for(1min);
    CHECK_THAT(pair.near.explanations, Contains("keeps waiting"));
    pair.server.receive({landing.sge()});
    pair.network.settle();
    CHECK(statuses(pair.client.send_cq) == Statuses{IBV_WC_SUCCESS});
}

TEST_CASE_METHOD(TwoNodes, "A QP whose peer is gone does not keep the shared window from others") {
    const Buffer source(near.pd(), 1 << 20);
    const Buffer target(far.pd(), 1 << 20);
    const Endpoint orphan(near);
    orphan.connect(Endpoint(far));
    const Endpoint client(near);
    connect(client, Endpoint(far));
    for (const Endpoint* end : {&orphan, &client}) {
        end->post({IBV_WR_RDMA_WRITE, {source.sge()}, target.at()});
    }
    CHECK(time_until_completion(network, client.send_cq) < 5ms);
    CHECK(orphan.send_cq.empty());
}

TEST_CASE_METHOD(TwoNodes,
                 "Many senders into a stock receive buffer all finish, and resend little") {
    network.weather.receive_buffer = 212'992;
    const auto opcode = GENERATE(IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ);
    constexpr std::size_t size = std::size_t{256} * 1024;
    std::deque<Buffer> buffers;
    std::vector<std::pair<Endpoint, Work>> senders;
    for (unsigned host = 0; host < 8; ++host) {
        // A read brings the data to the node that asks.
        Node& other = network.add_node();
        Node& requester = opcode == IBV_WR_RDMA_READ ? far : other;
        Node& responder = opcode == IBV_WR_RDMA_READ ? other : far;
        const Buffer& local = buffers.emplace_back(requester.pd(), noise(size, host));
        const Buffer& remote = buffers.emplace_back(responder.pd(), noise(size, 100 + host));
        for (unsigned qp = 0; qp < 2; ++qp) {
            const Endpoint end(requester);
            connect(end, Endpoint(responder), {.mtu = IBV_MTU_4096});
            senders.emplace_back(end, Work{opcode, {local.sge()}, remote.at()});
        }
    }
    stream(network, senders, 4, 8);
    const std::uint64_t packets = senders.size() * 8 * size / 4096;
    CHECK(network.overflows > 0);
    // A long read begins at full speed, as on a NIC.
    CHECK(network.overflows < packets / (opcode == IBV_WR_RDMA_READ ? 3 : 4));
    for (std::size_t i = 0; i < buffers.size(); i += 2) {
        CHECK((buffers[i].data == buffers[i + 1].data));
    }
}

TEST_CASE("A message of 2 GiB arrives, across the wrap of its PSNs") {
    Pair pair(IBV_QPT_RC, {.mtu = GENERATE(IBV_MTU_256, IBV_MTU_4096), .psn = 0xf00000},
              Mode::direct);
    const auto nothing = [](Node& node) {
        return ibv_sge{0, limits::max_message - 8, must(Mr::create_null(node.pd())).key().value()};
    };
    pair.server.receive({nothing(pair.far), pair.target.sge(0, 8)});
    CHECK(pair.run({.sges = {nothing(pair.near), pair.source.sge(0, 8)}}) == IBV_WC_SUCCESS);
    CHECK(only_completion(pair.server.recv_cq).byte_len == limits::max_message);
    CHECK(pair.target.word() == pair.source.word());
}
