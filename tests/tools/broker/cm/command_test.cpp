#include "tests/tools/broker/cm/world.h"

namespace urxe::cm::test {
namespace {

TEST_CASE_METHOD(OneHost, "commands out of turn are refused, with the state that was in the way") {
    const auto id = client.create();
    CHECK(client.run(RDMA_USER_CM_CMD_RESOLVE_ROUTE, rdma_ucm_resolve_route{.id = id}) == EINVAL);
    CHECK(client.run(RDMA_USER_CM_CMD_INIT_QP_ATTR, rdma_ucm_init_qp_attr{.id = id}) == EINVAL);
    CHECK(client.accept(id, parameters(1)) == EINVAL);
    REQUIRE(client.resolve(id, "::1") == 0);
    CHECK(client.listen(id) == EINVAL);
    CHECK(client.connect(id, parameters(1)) == EINVAL);
    CHECK(client.reason() == "cannot connect an ID that has its address resolved, but no route");
}

TEST_CASE_METHOD(OneHost, "a destroy can leave an ID alone until its events have been read") {
    const std::uint32_t id = client.create();
    REQUIRE(client.resolve(id, "127.0.0.1") == 0);
    client.request.fails_if_events = true;
    CHECK(client.destroy(id) == EBUSY);
    client.expect(EventType::address_resolved);
    CHECK(client.destroy(id) == 0);
}

TEST_CASE_METHOD(OneHost, "malformed commands are refused") {
    const auto id = client.create();
    CHECK(server.destroy(id) == ENOENT);
    CHECK(client.run(99, rdma_ucm_listen{}) == ENOSYS);
    CHECK(client.run(RDMA_USER_CM_CMD_CONNECT, rdma_ucm_listen{}) == EINVAL);
    CHECK(client.run(RDMA_USER_CM_CMD_QUERY_ROUTE, rdma_ucm_query{.id = id}, 8) == ENOSPC);
    CHECK(client.run(RDMA_USER_CM_CMD_CREATE_ID, rdma_ucm_create_id{.ps = 5}) == EINVAL);
    CHECK(client.set(id, RDMA_OPTION_ID_TOS, 0, 4) == EINVAL);
    CHECK(client.set(id, 9, 0, 4) == ENOSYS);
}

TEST_CASE_METHOD(OneHost, "librdmacm's probe for AF_IB is refused without a word") {
    rdma_ucm_bind probe{.id = client.create(RDMA_PS_IB, IBV_QPT_RC)};
    probe.addr.ss_family = AF_IB;
    CHECK(client.run(RDMA_USER_CM_CMD_BIND, probe) == EAFNOSUPPORT);
    CHECK(client.reason().empty());
}

TEST_CASE_METHOD(OneHost, "a program can write events of its own, but not the CM's") {
    WriteEvent event{.id = client.create(), .event = 18, .status = 3, .argument = 77};
    REQUIRE(client.run(write_event_command, event) == 0);
    CHECK(client.expect(EventType::user, 3).param.conn.qp_num == 77);
    event.event = 4;
    CHECK(client.run(write_event_command, event) == EINVAL);
}

TEST_CASE_METHOD(OneHost,
                 "random commands leave a descriptor readable exactly while it has events") {
    std::mt19937 random(GENERATE(range(0U, 20U)));
    const auto pick = [&](std::uint32_t count) {
        return static_cast<std::uint32_t>(random() % count);
    };
    for (int step = 0; step < 500; ++step) {
        client.request.channel = ChannelId{pick(2)};
        client.request.former_channel = ChannelId{pick(2)};
        const std::uint32_t id = pick(6);
        std::array<std::uint32_t, 76> junk{};
        std::ranges::generate(junk, [&] { return pick(3) == 0 ? pick(6) : 0; });
        switch (pick(10)) {
            case 0: client.create(pick(2) == 0 ? RDMA_PS_TCP : RDMA_PS_UDP); break;
            case 1:
                client.bind(id, "::", Program::service_port);
                client.listen(id);
                break;
            case 2: client.resolve(id, "::1"); break;
            case 3: client.run(RDMA_USER_CM_CMD_RESOLVE_ROUTE, rdma_ucm_resolve_route{id}); break;
            case 4: client.connect(id, parameters(pick(9))); break;
            case 5:
                client.accept(id, pick(2) == 0 ? parameters(pick(9)) : rdma_ucm_conn_param{});
                break;
            case 6: run_for(300ms); break;
            default: client.run(pick(26), junk);
        }
        const bool readable = client.readable[client.request.channel];
        const int error = client.run(RDMA_USER_CM_CMD_GET_EVENT, rdma_ucm_get_event{});
        REQUIRE(readable == (error != EAGAIN));
    }
}

}  // namespace
}  // namespace urxe::cm::test
