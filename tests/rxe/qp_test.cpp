// A QP's states and queues, and the CQs and SRQs that it works with.
#include "tests/catch.h"
#include "tests/parse_gid.h"
#include "tests/sim/fixtures.h"

using namespace urxe;
using namespace urxe::sim;

namespace {

std::vector<std::uint64_t> ids(Cq& cq) {
    std::vector<std::uint64_t> all;
    for (const ibv_wc& wc : poll_all(cq)) {
        all.push_back(wc.wr_id);
    }
    return all;
}
using Ids = std::vector<std::uint64_t>;

void write_nothing(const Endpoint& from, const Ids& request_ids) {
    for (const std::uint64_t id : request_ids) {
        from.post({.opcode = IBV_WR_RDMA_WRITE, .id = id});
    }
}

}  // namespace

TEST_CASE_METHOD(TwoNodes, "Each step up needs each of its attributes, and takes no foreign one") {
    const ibv_qp_type type = GENERATE(IBV_QPT_RC, IBV_QPT_UC, IBV_QPT_UD);
    Qp& qp = Endpoint(near, {.type = type}).qp;
    for (const ibv_qp_state state : {IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS}) {
        const auto [attributes, mask] = transition_to(state, type, gid_of(2), Qpn(5));
        for (int bit = IBV_QP_STATE << 1; bit <= mask; bit <<= 1) {
            if ((mask & bit) != 0) {
                CHECK_THAT(reason_of(qp.modify(attributes, mask & ~bit)),
                           EndsWith("lacks " + qp_attribute_names(bit)));
            }
        }
        const int foreign = type == IBV_QPT_RC ? IBV_QP_QKEY : IBV_QP_RETRY_CNT;
        CHECK_THAT(reason_of(qp.modify(attributes, mask | foreign)), Contains("does not take"));
        CHECK(qp.state() == state - 1);
        CHECK(qp.modify(attributes, mask));
    }
}

TEST_CASE_METHOD(TwoNodes, "A QP skips no state, and leaves the error state only by a reset") {
    const Endpoint end(near);
    const auto go = [&](ibv_qp_state state) {
        const auto [attributes, mask] = transition_to(state, IBV_QPT_RC, gid_of(2), Qpn(5));
        return end.qp.modify(attributes, state <= IBV_QPS_RTS ? mask : IBV_QP_STATE);
    };
    CHECK_THAT(reason_of(go(IBV_QPS_RTR)), Contains("cannot go from RESET to RTR"));
    CHECK(code_of(go(IBV_QPS_ERR)) == EINVAL);
    must(go(IBV_QPS_INIT));
    CHECK(code_of(go(IBV_QPS_RTS)) == EINVAL);
    CHECK(code_of(go(IBV_QPS_SQD)) == EINVAL);
    must(go(IBV_QPS_ERR));
    CHECK(code_of(go(IBV_QPS_INIT)) == EINVAL);
    end.move_to(IBV_QPS_RESET);
    CHECK(go(IBV_QPS_INIT));
}

TEST_CASE_METHOD(TwoNodes, "A refused modification names the value, and changes nothing") {
    const Endpoint end(near);
    end.connect(gid_of(2), Qpn(5), {}, IBV_QPS_INIT);
    Transition step = transition_to(IBV_QPS_RTR, IBV_QPT_RC, gid_of(2), Qpn(5));
    std::string expected;
    SECTION("a value out of range") {
        step.attributes.min_rnr_timer = 32;
        expected = "min_rnr_timer is 32";
    }
    SECTION("an MTU that the link cannot carry") {
        near.device().set_port({.mtu = 512, .gids = near.device().port().gids});
        expected = "active MTU is 512";
    }
    SECTION("a multicast peer") {
        step.attributes.ah_attr = address_vector(parse_gid("239.0.0.1"));
        expected = "multicast";
    }
    SECTION("a peer that no path leads to") {
        near.refuses = true;
        expected = "no path";
    }
    CHECK_THAT(reason_of(end.qp.modify(step.attributes, step.mask)), Contains(expected));
    CHECK(end.qp.state() == IBV_QPS_INIT);
    CHECK(end.qp.query().dest_qp_num == 0);
}

TEST_CASE_METHOD(Pair, "A query gives the attributes, and the PSNs as they are now") {
    REQUIRE(run({IBV_WR_RDMA_WRITE, {source.sge()}, target.at()}) == IBV_WC_SUCCESS);
    const ibv_qp_attr now = client.qp.query();
    CHECK(now.cur_qp_state == IBV_QPS_RTS);
    CHECK(now.dest_qp_num == server.qp.number().value());
    CHECK(now.path_mtu == IBV_MTU_1024);
    CHECK(now.timeout == 14);
    CHECK(now.sq_psn == 108);
    CHECK(server.qp.query().rq_psn == 108);
}

TEST_CASE_METHOD(TwoNodes, "Queues are at least as large as was asked, up to the limits") {
    const Endpoint end(near, {.capabilities = {5, 9, 2, 3, 100}});
    const ibv_qp_cap given = end.qp.capabilities();
    CHECK(given.max_send_wr == 8);
    CHECK(given.max_recv_wr == 16);
    CHECK(given.max_inline_data >= 100);

    QpSpec spec{.pd = &near.pd(), .send_cq = &end.send_cq, .recv_cq = &end.recv_cq};
    const auto code_with = [&](const ibv_qp_cap& capabilities) {
        spec.capabilities = capabilities;
        return code_of(Qp::create(near.context(), spec));
    };
    CHECK(code_with({limits::max_wr, limits::max_wr, 1, 1}) == 0);
    CHECK(code_with({1, 1, limits::max_sge, limits::max_sge, limits::max_inline}) == 0);
    CHECK(code_with({limits::max_wr + 1, 1}) == EINVAL);
    CHECK(code_with({1, 1, 1, limits::max_sge + 1}) == EINVAL);
    CHECK(code_with({1, 1, 1, 1, limits::max_inline + 1}) == EINVAL);
    CHECK(code_of(Qp::create(far.context(), spec)) == EINVAL);
    CHECK(Cq::create(near.context(), {limits::max_cqe}));
    CHECK(code_of(Cq::create(near.context(), {limits::max_cqe + 1})) == EINVAL);
    CHECK(code_of(Cq::create(near.context(), {0})) == EINVAL);
}

TEST_CASE_METHOD(TwoNodes, "A request that the QP cannot take is refused when it is posted") {
    const Endpoint end(near, {.type = IBV_QPT_UC, .capabilities = {2, 1, 1, 1}});
    const Buffer buffer(near.pd(), 1000);
    CHECK(code_of(end.qp.post_receive({})) == EINVAL);
    end.connect(gid_of(2), Qpn(5), {}, IBV_QPS_RTR);
    CHECK_THAT(reason_of(end.stage({})), Contains("is in RTR"));
    end.connect(gid_of(2), Qpn(5));
    CHECK_THAT(reason_of(end.stage({IBV_WR_RDMA_READ})), Contains("UC QP cannot do RDMA_READ"));
    CHECK_THAT(reason_of(end.stage({IBV_WR_TSO})), Contains("no opcode"));
    CHECK_THAT(reason_of(end.stage({.sges = {{}, {}}})), Contains("num_sge is 2"));
    CHECK_THAT(reason_of(end.stage({.sges = {buffer.sge()}, .flags = IBV_SEND_INLINE})),
               Contains("max_inline_data"));
    CHECK(code_of(end.qp.post_receive({.num_sge = -1})) == EINVAL);
    CHECK(end.qp.post_receive({}));
    CHECK(code_of(end.qp.post_receive({})) == ENOMEM);
}

TEST_CASE_METHOD(Pair, "Staged requests that are aborted leave no trace") {
    must(client.stage({IBV_WR_RDMA_WRITE, {source.sge()}, target.at()}));
    must(client.stage({IBV_WR_ATOMIC_FETCH_AND_ADD, {source.sge(0, 1)}, target.at()}));
    client.qp.abort_sends();
    write_nothing(client, {1, 2});
    network.settle();
    CHECK(statuses(client.send_cq) == Statuses{IBV_WC_SUCCESS, IBV_WC_SUCCESS});
    CHECK(target.is_untouched());
}

TEST_CASE_METHOD(TwoNodes, "A send queue's slots come free only when a completion is polled") {
    const Endpoint client(near, {.capabilities = {2, 1, 1, 1}});
    connect(client, Endpoint(far));
    const Work unsignalled{.opcode = IBV_WR_RDMA_WRITE, .flags = 0};
    client.post(unsignalled);
    write_nothing(client, {1});
    network.settle();
    CHECK(code_of(client.stage(unsignalled)) == ENOMEM);
    CHECK(near.explanations.empty());
    CHECK(ids(client.send_cq) == Ids{1});

    client.post(unsignalled);
    client.post(unsignalled);
    network.settle();
    CHECK(code_of(client.stage(unsignalled)) == ENOMEM);
    CHECK_THAT(near.explanations, Contains("full of 2 unsignalled requests"));
}

TEST_CASE_METHOD(Pair, "The error state flushes every request in order, and those posted later") {
    client.post({.flags = 0, .id = 1});
    client.post({.id = 2});
    client.receive({}, 3);
    network.run_for(1ms);
    client.move_to(IBV_QPS_ERR);
    client.post({.flags = 0, .id = 4});
    client.receive({}, 5);
    CHECK(ids(client.send_cq) == Ids{1, 2, 4});
    CHECK(statuses(client.recv_cq) == Statuses(2, IBV_WC_WR_FLUSH_ERR));
    network.settle();
    CHECK(near.is_at_rest());
    CHECK(near.explanations.empty());
    CHECK(near.events.empty());
}

TEST_CASE_METHOD(Pair,
                 "A reset takes the QP's completions out of a shared CQ, and allows a new start") {
    const Endpoint other(near, {.send_cq = &client.send_cq});
    connect(other, Endpoint(far));
    write_nothing(client, {1});
    write_nothing(other, {2});
    client.receive({});
    client.post({});
    network.run_for(1ms);
    client.move_to(IBV_QPS_RESET);
    server.move_to(IBV_QPS_RESET);
    CHECK(ids(client.send_cq) == Ids{2});
    CHECK(client.recv_cq.empty());

    connect(client, server, {.mtu = IBV_MTU_256, .psn = 5000});
    CHECK(run({IBV_WR_RDMA_WRITE, {source.sge()}, target.at()}) == IBV_WC_SUCCESS);
    CHECK(target.data == source.data);
    CHECK(near.is_at_rest());
}

TEST_CASE_METHOD(Pair, "SQD finishes what was begun, says so, and holds the rest back") {
    client.post({.id = 1});
    network.run_for(1ms);
    must(client.qp.modify({.qp_state = IBV_QPS_SQD, .en_sqd_async_notify = 1},
                          IBV_QP_STATE | IBV_QP_EN_SQD_ASYNC_NOTIFY));
    // Even one that can only fail waits for its turn.
    const bool is_faulty = GENERATE(false, true);
    client.post({.opcode = is_faulty ? IBV_WR_ATOMIC_FETCH_AND_ADD : IBV_WR_RDMA_WRITE, .id = 2});
    network.run_for(1ms);
    CHECK(client.qp.query().sq_draining == 1);
    CHECK(near.events.empty());

    server.receive({});
    network.settle();
    CHECK(near.events == Events{IBV_EVENT_SQ_DRAINED});
    CHECK(ids(client.send_cq) == Ids{1});
    CHECK(client.qp.modify({.timeout = 20}, IBV_QP_TIMEOUT));
    client.move_to(IBV_QPS_RTS);
    network.settle();
    CHECK(statuses(client.send_cq) == Statuses{is_faulty ? IBV_WC_LOC_LEN_ERR : IBV_WC_SUCCESS});
}

TEST_CASE_METHOD(TwoNodes, "The first packet for a QP in RTR raises COMM_EST") {
    const Endpoint client(near);
    const Endpoint server(far);
    client.connect(server);
    server.connect(client, {}, IBV_QPS_RTR);
    write_nothing(client, {1, 2});
    network.settle();
    CHECK(ids(client.send_cq) == Ids{1, 2});
    CHECK(far.events == Events{IBV_EVENT_COMM_EST});
}

TEST_CASE_METHOD(TwoNodes,
                 "A CQ keeps its completions when it is resized, and overruns when it is full") {
    const bool ignores_overrun = GENERATE(false, true);
    Cq& cq = must(Cq::create(near.context(), {3, true, ignores_overrun}));
    const Endpoint client(near, {.send_cq = &cq});
    connect(client, Endpoint(far));
    write_nothing(client, {1, 2, 3});
    network.settle();
    Completion first{};
    REQUIRE(cq.poll(std::span(&first, 1)) == 1);
    CHECK(Time(Duration(first.timestamp)) > Time(1s));
    CHECK(code_of(cq.resize(1)) == EINVAL);
    must(cq.resize(7));

    write_nothing(client, {4, 5, 6, 7, 8, 9});
    network.settle();
    if (ignores_overrun) {
        CHECK(ids(cq) == Ids{3, 4, 5, 6, 7, 8, 9});
        CHECK(near.events.empty());
    } else {
        CHECK(ids(cq) == Ids{2, 3, 4, 5, 6, 7, 8});
        CHECK(near.events == Events{IBV_EVENT_CQ_ERR, IBV_EVENT_QP_FATAL});
        CHECK(client.qp.state() == IBV_QPS_ERR);
        CHECK_THAT(near.explanations, Contains("7 entries has overrun"));
    }
}

TEST_CASE_METHOD(TwoNodes,
                 "A message whose completion overruns the receiver's CQ fails at its sender") {
    const Endpoint client(near);
    const Endpoint server(far, {.recv_cq = &must(Cq::create(far.context(), {1}))});
    connect(client, server);
    server.receive({});
    server.receive({});
    CHECK(run(client, {}) == IBV_WC_SUCCESS);
    CHECK(run(client, {}) == IBV_WC_REM_OP_ERR);
    CHECK(far.events == Events{IBV_EVENT_CQ_ERR, IBV_EVENT_QP_FATAL});
}

TEST_CASE_METHOD(
    Pair, "An armed CQ raises one event: if it asked so, for a solicited message or an error") {
    const auto events_after_send = [&](unsigned flags) {
        server.receive({});
        run({.flags = IBV_SEND_SIGNALED | flags});
        return std::exchange(far.completion_events, 0);
    };
    CHECK(events_after_send(IBV_SEND_SOLICITED) == 0);
    server.recv_cq.arm(false);
    server.recv_cq.arm(true);
    CHECK(events_after_send(0) == 1);
    CHECK(events_after_send(0) == 0);
    server.recv_cq.arm(true);
    CHECK(events_after_send(0) == 0);
    CHECK(events_after_send(IBV_SEND_SOLICITED) == 1);
    server.recv_cq.arm(true);
    server.receive({});
    server.move_to(IBV_QPS_ERR);
    CHECK(far.completion_events == 1);
}

TEST_CASE_METHOD(TwoNodes,
                 "An SRQ serves its QPs in order, warns once at its limit, and can grow") {
    Pd& own_pd = must(far.device().make_pd(far.context()));
    const Buffer source(near.pd(), "hello");
    const Buffer target(own_pd, 5);
    Srq& srq = must(Srq::create(own_pd, {4, 1}));
    const std::array clients{Endpoint(near), Endpoint(near)};
    const Endpoint server(far, {.srq = &srq});
    connect(clients[0], server);
    connect(clients[1], Endpoint(far, {.recv_cq = &server.recv_cq, .srq = &srq}));
    for (const std::uint64_t id : {1, 2, 3, 4}) {
        server.receive({target.sge()}, id);
    }
    CHECK(code_of(srq.post({})) == ENOMEM);
    CHECK(code_of(server.qp.post_receive({})) == EINVAL);
    CHECK(code_of(srq.modify({.max_wr = 2}, IBV_SRQ_MAX_WR)) == EINVAL);
    CHECK(code_of(srq.modify({.srq_limit = 5}, IBV_SRQ_LIMIT)) == EINVAL);
    must(srq.modify({.max_wr = 8, .srq_limit = 4}, IBV_SRQ_MAX_WR | IBV_SRQ_LIMIT));
    server.receive({target.sge()}, 5);

    for (const unsigned turn : {0, 1, 0}) {
        CHECK(run(clients.at(turn), {.sges = {source.sge()}}) == IBV_WC_SUCCESS);
        CHECK(far.events.size() == (srq.size() < 4 ? 1 : 0));
    }
    CHECK(ids(server.recv_cq) == Ids{1, 2, 3});
    CHECK(target.data == "hello");
    CHECK(srq.query().srq_limit == 0);

    server.move_to(IBV_QPS_ERR);
    CHECK(far.events == Events{IBV_EVENT_SRQ_LIMIT_REACHED, IBV_EVENT_QP_LAST_WQE_REACHED});
    CHECK(srq.size() == 2);
}

TEST_CASE("An atomic write needs no inline data, where a profile grants none") {
    SendQueue queue(IBV_QPT_RC, {.max_send_wr = 2}, {.name = "strict"});
    std::uint64_t value = 1;
    ibv_sge sge{reinterpret_cast<std::uintptr_t>(&value), sizeof value, 0};
    ibv_send_wr wr{.sg_list = &sge, .num_sge = 1, .send_flags = IBV_SEND_INLINE};
    wr.opcode = IBV_WR_RDMA_WRITE;
    CHECK_FALSE(queue.stage(wr, {}, 10).has_value());
    wr.opcode = wr_atomic_write;
    CHECK(queue.stage(wr, {}, 10).has_value());
}
