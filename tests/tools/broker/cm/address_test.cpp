#include "tests/tools/broker/cm/world.h"

namespace urxe::cm::test {
namespace {

TEST_CASE_METHOD(OneHost, "two addresses share a port unless they overlap") {
    const auto [one, other, error] = GENERATE(table<const char*, const char*, int>({
        {"127.0.0.1", "127.0.0.1", EADDRINUSE},
        {"127.0.0.1", "192.0.2.1", 0},
        {"0.0.0.0", "127.0.0.1", EADDRINUSE},
        {"127.0.0.1", "0.0.0.0", EADDRINUSE},
        {"0.0.0.0", "::1", 0},
        {"0.0.0.0", "::", EADDRINUSE},
        {"::", "127.0.0.1", EADDRINUSE},
    }));
    CAPTURE(one, other);
    REQUIRE(server.bind(server.create(), one, 80) == 0);
    CHECK(client.bind(client.create(), other, 80) == error);
    CHECK(client.bind(client.create(RDMA_PS_UDP), other, 80) == 0);
}

TEST_CASE_METHOD(OneHost, "AFONLY leaves IPv4 to another listener") {
    const auto listener = server.create();
    REQUIRE(server.set(listener, RDMA_OPTION_ID_AFONLY, 1, 4) == 0);
    server.serve(listener, "::");
    CHECK(server.set(listener, RDMA_OPTION_ID_AFONLY, 0, 4) == EINVAL);
    client.dial(client.create(), "127.0.0.1");
    client.expect(EventType::rejected, 8);
    client.serve(client.create(), "0.0.0.0");
}

TEST_CASE_METHOD(OneHost, "REUSEADDR shares a port until one of its users listens") {
    const std::array ids = {server.create(), server.create(), server.create()};
    for (const auto id : ids) {
        REQUIRE(server.set(id, RDMA_OPTION_ID_REUSEADDR, 1, 4) == 0);
    }
    REQUIRE(server.bind(ids[0], "::1", 80) == 0);
    REQUIRE(server.bind(ids[1], "::1", 80) == 0);
    CHECK(server.listen(ids[0]) == EADDRINUSE);
    server.destroy(ids[1]);
    CHECK(server.listen(ids[0]) == 0);
    CHECK(server.bind(ids[2], "::1", 80) == EADDRINUSE);
}

TEST_CASE_METHOD(OneHost, "port 0 gets a free port, and only a specific address gets the device") {
    const auto wild = server.create();
    const auto specific = server.create();
    REQUIRE(server.listen(wild) == 0);
    REQUIRE(server.bind(specific, "127.0.0.1", 0) == 0);
    CHECK(ntohs(server.route(wild).src_addr.sin6_port) >= 32768);
    CHECK(server.route(wild).src_addr.sin6_port != server.route(specific).src_addr.sin6_port);
    CHECK(server.route(wild).node_guid == 0);
    CHECK(server.route(specific).node_guid == htobe64(device.guid()));
}

TEST_CASE_METHOD(OneHost, "another host's address is refused, naming --netdev") {
    CHECK(client.bind(client.create(), "192.0.2.9", 0) == EADDRNOTAVAIL);
    CHECK(client.resolve(client.create(), "192.0.2.9") == ENETUNREACH);
    CHECK_THAT(client.reason(), Contains("192.0.2.9") && Contains("--netdev"));
}

TEST_CASE_METHOD(TwoHosts, "a host that is routed through another interface is refused") {
    CHECK(client.resolve(client.create(), "10.0.0.2") == ENETUNREACH);
    CHECK_THAT(client.reason(), Contains("leaves from 10.0.0.1"));
}

TEST_CASE_METHOD(OneHost, "a wildcard listener learns which of its addresses was called") {
    const auto [called, seen] = GENERATE(table<const char*, const char*>({
        {"127.0.0.1", "127.0.0.1:7174"},
        {"127.0.1.1", "127.0.1.1:7174"},
        {"192.0.2.1", "192.0.2.1:7174"},
        {"0.0.0.0", "127.0.0.1:7174"},
        {"::1", "[::1]:7174"},
    }));
    server.serve(server.create(), "::");
    const auto id = client.dial(client.create(), called);
    const auto route = server.route(server.expect(EventType::connect_request).id);
    CHECK(text_of(route.src_addr) == seen);
    CHECK(text_of(route.dst_addr) == text_of(client.route(id).src_addr));
}

TEST_CASE_METHOD(TwoHosts, "on an interface, a loopback listener serves its own host only") {
    CHECK(server.route(server.serve(server.create(), "127.0.0.1")).node_guid == 0);
    client.dial(client.create(), "192.0.2.1");
    client.expect(EventType::rejected, 8);
    Program neighbour(there);
    neighbour.dial(neighbour.create(), "127.0.0.1");
    const auto id = server.expect(EventType::connect_request).id;
    CHECK(server.attributes(id, IBV_QPS_RTR).ah_attr.grh.sgid_index == 1);
}

TEST_CASE_METHOD(OneHost, "an ID is told when its address leaves the device") {
    server.serve(server.create(), "192.0.2.1");
    server.serve(server.create(), "::1");
    const Port before = device.table;
    device.table.gids[2] = {};
    server.client.port_changed(before);
    server.expect(EventType::address_change);
    CHECK(server.is_quiet());
}

TEST_CASE_METHOD(OneHost, "joining a group gives its address vector, and leaving takes that back") {
    const auto id = client.create(RDMA_PS_UDP);
    rdma_ucm_join_ip_mcast join{.uid = 9, .addr = address("239.1.2.3"), .id = id};
    CHECK(client.run(RDMA_USER_CM_CMD_JOIN_IP_MCAST, join) == EINVAL);
    REQUIRE(client.resolve(id, "239.1.2.3") == 0);
    client.expect(EventType::address_resolved);

    client.ask<std::uint32_t>(RDMA_USER_CM_CMD_JOIN_IP_MCAST, join);
    const auto joined = client.expect(EventType::multicast_join);
    CHECK(joined.uid == 9);
    CHECK(joined.param.ud.qp_num == 0xffffff);
    CHECK(joined.param.ud.ah_attr.grh.sgid_index == 1);
    CHECK(std::ranges::equal(joined.param.ud.ah_attr.grh.dgid, gid("239.1.2.3").raw));

    const rdma_ucm_destroy_id leave{
        .id = client.ask<std::uint32_t>(RDMA_USER_CM_CMD_JOIN_IP_MCAST, join)};
    CHECK(client.run(RDMA_USER_CM_CMD_LEAVE_MCAST, leave) == 0);
    CHECK(client.is_quiet());
    CHECK(client.run(RDMA_USER_CM_CMD_LEAVE_MCAST, leave) == ENOENT);
    join.addr = address("127.0.0.1");
    CHECK(client.run(RDMA_USER_CM_CMD_JOIN_IP_MCAST, join) == EINVAL);
}

TEST_CASE_METHOD(OneHost, "the queries agree on the addresses and the path") {
    const auto id = client.route_to(client.create(), "::1");
    const auto query = [&](std::uint32_t option) {
        return rdma_ucm_query{.id = id, .option = option};
    };
    const auto ips = client.ask<rdma_ucm_query_addr_resp>(RDMA_USER_CM_CMD_QUERY,
                                                          query(RDMA_USER_CM_QUERY_ADDR));
    CHECK(text_of(from_bytes<sockaddr_in6>(bytes_of(ips.dst_addr))) == "[::1]:7174");
    const auto gids =
        client.ask<rdma_ucm_query_addr_resp>(RDMA_USER_CM_CMD_QUERY, query(RDMA_USER_CM_QUERY_GID));
    CHECK(from_bytes<Gid>(bytes_of(gids.dst_addr).subspan(8)) == gid("::1"));
    const auto path =
        client.ask<PathResponse>(RDMA_USER_CM_CMD_QUERY, query(RDMA_USER_CM_QUERY_PATH));
    CHECK(from_bytes<Gid>(bytes_of(path.path.path_rec).subspan(8)) == gid("::1"));
    CHECK(client.route(id).ib_route[0].mtu == IBV_MTU_4096);
}

}  // namespace
}  // namespace urxe::cm::test
