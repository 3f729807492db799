#include "tests/tools/broker/cm/world.h"

namespace urxe::cm::test {
namespace {

std::string data_of(const auto& parameters) {
    return reinterpret_cast<const char*>(std::data(parameters.private_data));
}

TEST_CASE_METHOD(TwoHosts,
                 "both ends of a connection get matching attributes and each other's data") {
    here.table.mtu = 1024;
    server.serve(server.create(), "192.0.2.1");
    const auto active = client.create();
    REQUIRE(client.set(active, RDMA_OPTION_ID_TOS, 0x20, 1) == 0);
    REQUIRE(client.set(active, RDMA_OPTION_ID_ACK_TIMEOUT, 12, 1) == 0);
    auto offer = parameters(0x11, "hello");
    offer.initiator_depth = 4;
    offer.retry_count = 9;
    offer.rnr_retry_count = 3;
    REQUIRE(client.run(RDMA_USER_CM_CMD_CONNECT,
                       rdma_ucm_connect{offer, client.route_to(active, "192.0.2.1"), 0, {5, 6}}) ==
            0);

    const auto request = server.expect(EventType::connect_request);
    CHECK(data_of(request.param.conn) == "hello");
    CHECK(request.param.conn.private_data_len == 56);
    CHECK(request.param.conn.responder_resources == 4);
    CHECK(request.ece.attr_mod == 6);
    CHECK((server.attributes(request.id, IBV_QPS_INIT).qp_access_flags & IBV_ACCESS_REMOTE_READ) !=
          0);
    auto answer = parameters(0x22, "welcome");
    answer.responder_resources = 2;
    REQUIRE(server.accept(request.id, answer) == 0);
    CHECK(data_of(client.expect(EventType::connect_response).param.conn) == "welcome");

    const auto active_rtr = client.attributes(active, IBV_QPS_RTR);
    const auto active_rts = client.attributes(active, IBV_QPS_RTS);
    const auto passive_rtr = server.attributes(request.id, IBV_QPS_RTR);
    const auto passive_rts = server.attributes(request.id, IBV_QPS_RTS);
    CHECK(active_rtr.dest_qp_num == 0x22);
    CHECK(passive_rtr.dest_qp_num == 0x11);
    CHECK(active_rtr.rq_psn == passive_rts.sq_psn);
    CHECK(passive_rtr.rq_psn == active_rts.sq_psn);
    CHECK(passive_rtr.path_mtu == IBV_MTU_1024);
    CHECK(passive_rtr.ah_attr.grh.traffic_class == 0x20);
    CHECK(passive_rts.timeout == 12);
    CHECK(passive_rts.rnr_retry == 3);
    CHECK(active_rts.retry_cnt == 7);
    CHECK(active_rts.max_rd_atomic == 2);
    CHECK(client.attributes(active, IBV_QPS_INIT).qp_access_flags == IBV_ACCESS_REMOTE_WRITE);

    REQUIRE(client.accept(active) == 0);
    CHECK(server.expect(EventType::established).uid == 2);
    REQUIRE(client.run(RDMA_USER_CM_CMD_DISCONNECT, rdma_ucm_disconnect{active}) == 0);
    client.expect(EventType::disconnected);
    server.expect(EventType::disconnected);
    CHECK(server.run(RDMA_USER_CM_CMD_DISCONNECT, rdma_ucm_disconnect{request.id}) == 0);
    run_for(1s);
    client.expect(EventType::timewait_exit);
    CHECK(client.is_quiet());
}

TEST_CASE_METHOD(OneHost, "XRC gives each end the attributes of its own half") {
    server.serve(server.create(RDMA_PS_IB, IBV_QPT_XRC_RECV), "0.0.0.0");
    client.dial(client.create(RDMA_PS_IB, IBV_QPT_RC), "127.0.0.1");
    client.expect(EventType::rejected, 9);

    const auto active = client.dial(client.create(RDMA_PS_IB, IBV_QPT_XRC_SEND), "127.0.0.1");
    const auto passive = server.expect(EventType::connect_request).id;
    REQUIRE(server.accept(passive, parameters(0x22)) == 0);
    CHECK(client.expect(EventType::connect_response).param.conn.qp_num == 0x22);
    CHECK((client.attributes(active, IBV_QPS_RTR).qp_attr_mask & IBV_QP_MIN_RNR_TIMER) == 0);
    CHECK(server.attributes(passive, IBV_QPS_RTS).qp_attr_mask ==
          (IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT));
}

TEST_CASE_METHOD(TwoHosts, "no listener is reported at once, and no host within ten seconds") {
    client.dial(client.create(), "192.0.2.1");
    client.expect(EventType::rejected, 8);
    CHECK_THAT(client.reason(), Contains("nothing listens on 192.0.2.1:7174"));
    client.dial(client.create(RDMA_PS_UDP), "192.0.2.1");
    client.expect(EventType::unreachable, 1);
    client.dial(client.create(), "192.0.2.9");
    run_for(10s);
    client.expect(EventType::unreachable, -ETIMEDOUT);
    CHECK_THAT(client.reason(), Contains("no answer from 192.0.2.9"));
}

TEST_CASE_METHOD(TwoHosts, "a path MTU that is too large for the listener is explained to both") {
    there.table.mtu = 1024;
    const auto listener = server.serve(server.create(), "192.0.2.1");
    client.dial(client.create(), "192.0.2.1");
    client.expect(EventType::rejected, 26);
    CHECK_THAT(client.reason(), Contains("MTU is 4096") && Contains("1024"));
    server.route(listener);
    CHECK_THAT(server.reason(), Contains("MTU is 4096") && Contains("1024"));
}

TEST_CASE_METHOD(OneHost, "a rejection carries private data") {
    server.serve(server.create(), "::1");
    client.dial(client.create(), "::1");
    rdma_ucm_reject reject{.id = server.expect(EventType::connect_request).id,
                           .private_data_len = 149,
                           .private_data = {'n', 'o'}};
    CHECK(server.run(RDMA_USER_CM_CMD_REJECT, reject) == EINVAL);
    reject.private_data_len = 148;
    REQUIRE(server.run(RDMA_USER_CM_CMD_REJECT, reject) == 0);
    CHECK(data_of(client.expect(EventType::rejected, 28).param.conn) == "no");
}

TEST_CASE_METHOD(OneHost, "too much private data is refused, and the ID stays usable") {
    const auto id = client.route_to(client.create(), "::1");
    CHECK(client.connect(id, parameters(1, std::string(57, 'x'))) == EINVAL);
    CHECK(client.connect(id, parameters(1, std::string(56, 'x'))) == 0);
}

TEST_CASE_METHOD(OneHost, "a datagram service answers with its QP number") {
    server.serve(server.create(RDMA_PS_UDP), "0.0.0.0");
    const auto id = client.route_to(client.create(RDMA_PS_UDP), "127.0.0.1");
    CHECK(client.attributes(id, IBV_QPS_INIT).qkey == datagram_qkey);
    REQUIRE(client.connect(id, parameters(0, "who")) == 0);
    const auto request = server.expect(EventType::connect_request);
    CHECK(data_of(request.param.ud) == "who");
    REQUIRE(server.accept(request.id, parameters(0x22, "me")) == 0);
    const auto answer = client.expect(EventType::established).param.ud;
    CHECK(data_of(answer) == "me");
    CHECK(answer.qp_num == 0x22);
    CHECK(answer.qkey == datagram_qkey);
    CHECK(std::ranges::equal(answer.ah_attr.grh.dgid, gid("127.0.0.1").raw));
}

TEST_CASE_METHOD(OneHost, "requests beyond the backlog wait, and none is lost") {
    server.serve(server.create(), "::1", 1);
    client.dial(client.create(), "::1");
    client.dial(client.create(), "::1");
    run_for(1min);
    server.expect(EventType::connect_request);
    CHECK(server.is_quiet());
    run_for(1s);
    server.expect(EventType::connect_request);
    CHECK(client.is_quiet());
}

TEST_CASE_METHOD(OneHost, "a server with a connection has a moment to listen on its port again") {
    const auto listener = server.serve(server.create(), "::1");
    client.dial(client.create(), "::1");
    REQUIRE(server.accept(server.expect(EventType::connect_request).id, parameters(1)) == 0);
    client.expect(EventType::connect_response);
    server.destroy(listener);
    client.dial(client.create(), "::1");
    SECTION("and does") {
        run_for(100ms);
        server.serve(server.create(), "::1");
        run_for(100ms);
        server.expect(EventType::connect_request);
    }
    SECTION("and does not") {
        run_for(600ms);
        client.expect(EventType::rejected, 8);
    }
}

TEST_CASE_METHOD(OneHost, "a server that has just bound its port has a moment to listen") {
    const auto listener = server.create();
    REQUIRE(server.bind(listener, "::1", Program::service_port) == 0);
    client.dial(client.create(), "::1");
    SECTION("and does") {
        REQUIRE(server.listen(listener) == 0);
        run_for(600ms);
        server.expect(EventType::connect_request);
    }
    SECTION("and does not") {
        run_for(600ms);
        client.expect(EventType::rejected, 8);
    }
}

TEST_CASE_METHOD(TwoHosts, "a datagram server that is about to listen has its moment too") {
    const auto [space, type] =
        GENERATE(table<std::uint16_t, std::uint8_t>({{RDMA_PS_UDP, 0}, {RDMA_PS_IB, IBV_QPT_UD}}));
    const bool does_listen = GENERATE(true, false);
    const auto listener = server.create(space, type);
    const auto serve_once = [&](std::uint16_t first_space, EventType answer) {
        const auto first = server.serve(server.create(first_space), "192.0.2.1");
        client.dial(client.create(first_space), "192.0.2.1");
        REQUIRE(server.accept(server.expect(EventType::connect_request).id, parameters(1)) == 0);
        client.expect(answer);
        REQUIRE(server.destroy(first) == 0);
    };
    bool is_bound = false;
    SECTION("if it has just bound its port") {
        REQUIRE(server.bind(listener, "192.0.2.1", Program::service_port) == 0);
        is_bound = true;
    }
    SECTION("if it has a connection on that port in another port space") {
        serve_once(RDMA_PS_TCP, EventType::connect_response);
    }
    SECTION("if it has answered on that port before") {
        serve_once(RDMA_PS_UDP, EventType::established);
    }
    client.dial(client.create(space, type), "192.0.2.1");
    run_for(400ms);
    REQUIRE(client.is_quiet());
    if (does_listen) {
        REQUIRE((is_bound || server.bind(listener, "192.0.2.1", Program::service_port) == 0));
        REQUIRE(server.listen(listener) == 0);
        run_for(200ms);
        server.expect(EventType::connect_request);
    } else {
        run_for(200ms);
        client.expect(EventType::unreachable, 1);
    }
}

TEST_CASE_METHOD(OneHost, "destroying a listener rejects the requests that it has not taken") {
    const auto listener = server.serve(server.create(), "::1");
    client.dial(client.create(), "::1");
    REQUIRE(server.destroy(listener) == 0);
    CHECK(server.is_quiet());
    client.expect(EventType::rejected, 28);
}

TEST_CASE_METHOD(OneHost, "a request that was given up gives no event, and cannot be accepted") {
    server.serve(server.create(), "::1");
    const auto active = client.dial(client.create(), "::1");
    const auto passive = server.expect(EventType::connect_request).id;
    client.destroy(active);
    CHECK(server.is_quiet());
    CHECK(server.accept(passive, parameters(1)) == EINVAL);
}

TEST_CASE_METHOD(OneHost, "the end of a process or a channel disconnects peers and frees ports") {
    auto doomed = std::make_unique<Program>(device);
    doomed->serve(doomed->create(), "::1");
    const auto active = client.dial(client.create(), "::1");
    const auto passive = doomed->expect(EventType::connect_request).id;
    REQUIRE(doomed->accept(passive, parameters(1)) == 0);
    client.expect(EventType::connect_response);
    CHECK(doomed->run(RDMA_USER_CM_CMD_NOTIFY, rdma_ucm_notify{passive, IBV_EVENT_COMM_EST}) == 0);
    doomed->expect(EventType::established);
    REQUIRE(client.accept(active) == 0);
    SECTION("process") {
        doomed.reset();
    }
    SECTION("channel") {
        doomed->client.close_channel(Program::first);
    }
    run_for();
    client.expect(EventType::disconnected);
    server.serve(server.create(), "::1");
}

TEST_CASE_METHOD(OneHost, "a migrating ID takes its events along, and leaves the others") {
    const auto listener = server.serve(server.create(), "::1");
    client.dial(client.create(), "::1");
    const bool alone = GENERATE(true, false);
    if (!alone) {
        REQUIRE(server.resolve(server.create(), "::1") == 0);
    }
    server.request.channel = Program::second;
    server.request.former_channel = Program::first;
    CHECK(server.destroy(listener) == EINVAL);
    REQUIRE(server.run(RDMA_USER_CM_CMD_MIGRATE_ID, rdma_ucm_migrate_id{.id = listener}) == 0);
    CHECK(server.readable[Program::first] == !alone);
    const auto passive = server.expect(EventType::connect_request).id;
    CHECK(server.reply->owner == listener);
    CHECK(server.accept(passive, parameters(1)) == 0);
}

}  // namespace
}  // namespace urxe::cm::test
