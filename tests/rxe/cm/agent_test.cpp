#include "tests/catch.h"
#include "tests/parse_gid.h"
#include "tests/rxe/cm/network.h"

namespace urxe::cm::test {
namespace {

// Takes one connection through its steps.
struct Pair : Network {
    void request(Transport transport = Transport::rc) {
        active = client.agent.connect(route(), request_from(0x11, transport), now);
        settle();
        passive = server.events.empty() ? CommId{} : server.events.back().id;
    }
    void accept(const Rep& rep = {.qpn = Qpn(0x22)}) {
        REQUIRE(server.agent.accept(passive, rep, now));
        settle();
    }
    void confirm() {
        REQUIRE(client.agent.confirm(active));
        settle();
    }
    void establish() {
        request();
        accept();
        confirm();
    }

    CommId active{};
    CommId passive{};
};

TEST_CASE_METHOD(Pair, "a connection is made and ended, and leaves nothing behind") {
    const auto transport = GENERATE(Transport::rc, Transport::uc, Transport::xrc);
    request(transport);
    CHECK(server.last<Req>().transport == transport);
    accept(transport == Transport::xrc ? Rep{.xrc_qpn = Qpn(0x22)} : Rep{.qpn = Qpn(0x22)});
    CHECK(client.last<Rep>().qpn_for(transport) == Qpn(0x22));
    confirm();
    CHECK(server.count<event::Established>() == 1);

    client.agent.disconnect(active, now);
    settle();
    CHECK(client.last<event::Disconnected>().answered);
    CHECK(server.last<event::Disconnected>().answered);
    run_for(1s);
    CHECK(client.count<event::TimewaitOver>() + server.count<event::TimewaitOver>() == 2);
    CHECK(client.agent.size() + server.agent.size() == 0);
    CHECK(client.agent.deadline() == never);
}

TEST_CASE_METHOD(Pair, "a silent peer is given up within ten seconds") {
    loss = 1;
    request();
    client.agent.look_up(route(), {}, now);
    run_for(8s);
    CHECK(client.events.empty());
    run_for(2s);
    CHECK(client.count<event::TimedOut>() == 2);
    CHECK(client.counters[Counter::cm_retries] == 2 * max_retries);
}

TEST_CASE_METHOD(Pair, "a slow program on either side is waited for") {
    request();
    run_for(5min);
    accept();
    run_for(5min);
    confirm();
    CHECK(server.count<Req>() == 1);
    CHECK(client.count<Rep>() == 1);
    CHECK(server.count<event::Established>() == 1);
}

TEST_CASE_METHOD(Pair, "a peer that dies after its MRA is given up too") {
    request();
    run_for(1s);
    loss = 1;
    run_for(80s);
    CHECK(client.count<event::TimedOut>() == 1);
}

TEST_CASE_METHOD(Pair, "a lost REJ is repeated without asking the program again") {
    request();
    lose_next<Rej>();
    REQUIRE(server.agent.reject(passive, {.private_data = {std::byte{7}}}));
    run_for(1s);
    CHECK(client.last<Rej>().reason == RejectReason::consumer);
    CHECK(client.last<Rej>().private_data[0] == std::byte{7});
    CHECK(server.count<Req>() == 1);
}

TEST_CASE_METHOD(Pair, "a lost RTU is made up for") {
    lose_next<Rtu>();
    establish();
    REQUIRE(server.count<event::Established>() == 0);
    SECTION("by a repeated REP") {
        run_for(1s);
    }
    SECTION("by data on the QP") {
        REQUIRE(server.agent.notice_traffic(passive, now));
        CHECK(server.agent.notice_traffic(passive, now).error().code == EISCONN);
        settle();
    }
    SECTION("by a DREQ") {
        client.agent.disconnect(active, now);
        settle();
        CHECK(server.count<event::Disconnected>() == 1);
    }
    SECTION("before a disconnect that was asked for meanwhile") {
        server.agent.disconnect(passive, now);
        run_for(1s);
        CHECK(client.count<event::Disconnected>() == 1);
    }
    CHECK(server.count<event::Established>() == 1);
}

TEST_CASE_METHOD(Pair, "both ends may disconnect at once") {
    establish();
    client.agent.disconnect(active, now);
    server.agent.disconnect(passive, now);
    settle();
    CHECK(client.count<event::Disconnected>() == 1);
    CHECK(server.count<event::Disconnected>() == 1);
}

TEST_CASE_METHOD(Pair, "a disconnect ends even if the peer is gone") {
    establish();
    loss = 1;
    client.agent.disconnect(active, now);
    run_for(9s);
    CHECK_FALSE(client.last<event::Disconnected>().answered);
}

TEST_CASE_METHOD(Pair, "releasing an ID tells the peer, whatever the state") {
    request();
    SECTION("a requester that gives up") {
        client.agent.release(active, now);
        settle();
        CHECK(server.last<Rej>().reason == RejectReason::timeout);
    }
    SECTION("a request that was never answered") {
        server.agent.release(passive, now);
        settle();
        CHECK(client.last<Rej>().reason == RejectReason::consumer);
    }
    SECTION("a reply that was never confirmed") {
        accept();
        client.agent.release(active, now);
        settle();
        CHECK(server.last<Rej>().subject == Subject::rep);
    }
    SECTION("a connection, even if the first DREQ is lost") {
        accept();
        confirm();
        lose_next<Dreq>();
        client.agent.release(active, now);
        run_for(2s);
        CHECK(server.count<event::Disconnected>() == 1);
        CHECK(client.count<event::Disconnected>() == 0);
    }
    CHECK(client.agent.size() + server.agent.size() == 0);
}

TEST_CASE_METHOD(Pair, "a QP that asks for a second connection loses its first") {
    establish();
    client.agent.connect(route(), request_from(0x11), now);
    settle();
    CHECK(client.last<Rej>().reason == RejectReason::stale_connection);
    CHECK(server.count<event::Disconnected>() == 1);
    request();
    CHECK(server.count<Req>() == 2);
}

TEST_CASE_METHOD(Pair, "a reply that names a connected QP is refused") {
    establish();
    client.agent.connect(route(), request_from(0x12), now);
    settle();
    REQUIRE(server.agent.accept(server.events.back().id, {.qpn = Qpn(0x22)}, now));
    settle();
    CHECK(client.count<Rej>() == 1);
    CHECK(server.last<Rej>().reason == RejectReason::stale_connection);
}

TEST_CASE_METHOD(Pair, "a postponed request comes again") {
    server.on_event = [&](const Event& event) { server.agent.postpone(event.id); };
    request();
    run_for(1min);
    CHECK(client.events.empty());
    server.on_event = nullptr;
    run_for(1s);
    CHECK(server.agent.size() == 1);
}

TEST_CASE_METHOD(Pair, "a peer's timeouts can make a reply repeat neither quickly nor for long") {
    Req req = request_from(0x11);
    req.local_id = CommId{7};
    req.path = route();
    req.local_response_timeout = static_cast<std::uint8_t>(GENERATE(0, 31));
    req.max_retries = max_retries;
    server.agent.receive(route(), {1, req}, now);
    passive = server.agent.next_event().value().id;
    REQUIRE(server.agent.accept(passive, {.qpn = Qpn(0x22)}, now));
    server.agent.receive(route(), {1, Mra{req.local_id, passive, Subject::rep, 31}}, now);

    for (unsigned sent = 0; server.agent.deadline() != never; ++sent) {
        REQUIRE(sent < 200);
        server.agent.expire(now = server.agent.deadline());
    }
    CHECK(now > Time(69s));
    CHECK(now < Time(3min));
}

TEST_CASE_METHOD(Pair, "calls out of turn are refused") {
    request();
    CHECK(client.agent.confirm(active).error().code == EINVAL);
    CHECK(client.agent.accept(active, {}, now).error().code == EINVAL);
    CHECK(server.agent.answer(passive, {}).error().code == EINVAL);
    accept();
    confirm();
    CHECK(server.agent.accept(passive, {}, now).error().code == EINVAL);
    CHECK(server.agent.reject(passive, {}).error().code == EINVAL);
}

TEST_CASE_METHOD(Pair, "only the peer can end a connection") {
    establish();
    const Route stranger{parse_gid("192.0.2.9"), server.address};
    server.agent.receive(stranger, {1, Dreq{active, passive, Qpn(0x22)}}, now);
    server.agent.receive(stranger, {1, Rej{active, passive}}, now);
    server.agent.receive(route(), {1, Dreq{active, passive, Qpn(0x23)}}, now);
    CHECK_FALSE(server.agent.next_event());
}

TEST_CASE_METHOD(Pair, "a request that cannot be right is rejected unseen") {
    Req req = request_from(0x11);
    req.path = route();
    auto reason = RejectReason::invalid_gid;
    SECTION("a path to a third party") {
        req.path.source = parse_gid("192.0.2.9");
    }
    SECTION("reliable datagrams") {
        req.transport = Transport{2};
        reason = RejectReason::invalid_transport;
    }
    SECTION("an MTU that does not exist") {
        req.mtu = 9;
        reason = RejectReason::invalid_mtu;
    }
    server.agent.receive(route(), {1, req}, now);
    CHECK(std::get<Rej>(server.agent.next_datagram().value().mad.message).reason == reason);
    CHECK_FALSE(server.agent.next_event());
}

TEST_CASE_METHOD(Pair, "a SIDR request is answered once, even if the answer is lost") {
    client.agent.look_up(route(), {.service_id = 77}, now);
    run_for(2s);
    lose_next<SidrRep>();
    REQUIRE(server.agent.answer(server.events.back().id, {.qpn = Qpn(5), .qkey = 6}));
    run_for(1s);
    CHECK(server.count<SidrReq>() == 1);
    CHECK(client.last<SidrRep>().qpn == Qpn(5));
    CHECK(client.last<SidrRep>().service_id == 77);
}

TEST_CASE_METHOD(Pair, "a flood of requests holds bounded memory, and a connection outlives it") {
    establish();
    for (std::uint32_t number = 1; number <= max_open_requests + 100; ++number) {
        server.agent.receive(route(), {number, SidrReq{.local_id = CommId{number}}}, now);
    }
    CHECK(server.agent.size() == max_open_requests + 1);
    CHECK(server.counters[Counter::drop_cm_overload] == 100);
    client.agent.disconnect(active, now);
    settle();
    CHECK(client.last<event::Disconnected>().answered);
}

TEST_CASE("on a network that drops, repeats and reorders, each event comes once") {
    constexpr std::uint32_t connections = 5;
    const unsigned seed = GENERATE(range(0U, 100U));
    CAPTURE(seed);
    Network network(seed);
    network.loss = 0.2;
    network.repeats = 0.2;
    network.jitter = 800ms;
    Host& client = network.client;
    Host& server = network.server;
    server.on_event = [&](const Event& event) {
        if (const auto* req = std::get_if<Req>(&event.what)) {
            REQUIRE(server.agent.accept(event.id, {.qpn = req->qpn}, network.now));
        } else if (seed % 3 != 0) {
            server.agent.disconnect(event.id, network.now);
        }
    };
    client.on_event = [&](const Event& event) {
        if (std::holds_alternative<Rep>(event.what)) {
            REQUIRE(client.agent.confirm(event.id));
        }
        if (seed % 3 != 1) {
            client.agent.disconnect(event.id, network.now);
        }
    };
    for (std::uint32_t qpn = 0; qpn < connections; ++qpn) {
        client.agent.connect(network.route(), request_from(qpn), network.now);
    }
    network.run_for(2min);
    CHECK(server.count<Req>() == connections);
    CHECK(client.count<Rep>() == connections);
    CHECK(server.count<event::Established>() == connections);
    CHECK(client.count<event::Disconnected>() == connections);
    CHECK(server.count<event::Disconnected>() == connections);
    CHECK(client.agent.size() + server.agent.size() == 0);
}

}  // namespace
}  // namespace urxe::cm::test
