// Connection managers on a perfect network with a clock of its own, and programs that command them.
#pragma once

#include "tests/catch.h"
#include "tests/parse_gid.h"
#include "tools/broker/cm/process_ids.h"

#include <deque>

namespace urxe::cm::test {

using namespace std::chrono_literals;

inline Gid gid(const std::string& text) {
    return parse_gid(text);
}

inline sockaddr_in6 address(const std::string& ip, std::uint16_t port = 0) {
    return SocketAddress::of(gid(ip), port).to_sockaddr();
}

inline std::string text_of(const sockaddr_in6& sockaddr) {
    return SocketAddress::parse(bytes_of(sockaddr)).value().to_string();
}

class TestAdapter;

struct World {
    void run_for(Duration span = {});

    Time now;
    std::vector<TestAdapter*> devices;
    std::deque<std::pair<Route, std::vector<std::byte>>> flying;
};

class TestAdapter final : public Adapter {
public:
    TestAdapter(World& world, std::initializer_list<const char*> addresses) : world_(&world) {
        for (const char* text : addresses) {
            table.gids.push_back({gid(text), 1});
        }
        world.devices.push_back(this);
    }

    [[nodiscard]] Time now() const override { return world_->now; }
    [[nodiscard]] std::uint64_t guid() const override { return 0x0102030405060708; }
    [[nodiscard]] const Port& port() const override { return table; }
    [[nodiscard]] bool reaches_network() const override { return !table.index_of(gid("::1")); }
    [[nodiscard]] Result<Gid> source_towards(const SocketAddress& destination) const override {
        return destination.ip.raw[12] == 192 ? table.gids[0].gid : gid("10.0.0.1");
    }
    void send(const Route& route, Bytes mad) override {
        world_->flying.emplace_back(route, std::vector(mad.begin(), mad.end()));
    }
    World& world() { return *world_; }

    Port table;
    Counters counters;
    Manager manager{*this, counters, 7};

private:
    World* world_;
};

inline void World::run_for(Duration span) {
    const Time end = now + span;
    while (true) {
        Time next = never;
        for (TestAdapter* device : devices) {
            device->manager.advance();
            next = std::min(next, device->manager.deadline());
        }
        if (flying.empty()) {
            now = std::min(next, end);
            if (next > end) {
                return;
            }
            continue;
        }
        for (const auto& [route, mad] : std::exchange(flying, {})) {
            for (TestAdapter* device : devices) {
                if (device->table.index_of(route.destination)) {
                    device->manager.receive(route, mad);
                }
            }
        }
    }
}

inline rdma_ucm_conn_param parameters(std::uint32_t qpn, std::string_view data = {}) {
    rdma_ucm_conn_param result{
        .qp_num = qpn, .private_data_len = static_cast<std::uint8_t>(data.size()), .valid = 1};
    std::ranges::copy(data, std::begin(result.private_data));
    return result;
}

// A process with two event channels. Commands go to the one that `request` names.
class Program {
public:
    static constexpr ChannelId first{0};
    static constexpr ChannelId second{1};

    explicit Program(TestAdapter& device) : client(device.manager), device_(&device) {
        for (const ChannelId channel : {first, second}) {
            client.open_channel(channel, [this, channel](bool now) { readable[channel] = now; });
        }
    }

    // Gives the errno.
    template <class Body>
    int run(std::uint32_t number, const Body& body, std::uint16_t room = 1024) {
        struct {
            rdma_ucm_cmd_hdr header;
            Body body;
        } const written{{number, sizeof body, room}, body};
        request.command.assign(bytes_of(written).begin(), bytes_of(written).end());
        reply = client.serve(request);
        const bool is_new =
            number == RDMA_USER_CM_CMD_CREATE_ID || number == RDMA_USER_CM_CMD_JOIN_IP_MCAST ||
            (number == RDMA_USER_CM_CMD_GET_EVENT && reply &&
             is(from_bytes<EventRecord>(reply->response), EventType::connect_request));
        request.free_handle += reply && is_new ? 1 : 0;
        device_->world().run_for();
        return reply ? 0 : reply.error().code;
    }
    template <class Response, class Body>
    Response ask(std::uint32_t number, const Body& body) {
        REQUIRE(run(number, body) == 0);
        return from_bytes<Response>(reply->response);
    }

    std::uint32_t create(std::uint16_t space = RDMA_PS_TCP, std::uint8_t type = 0) {
        return ask<std::uint32_t>(RDMA_USER_CM_CMD_CREATE_ID,
                                  rdma_ucm_create_id{.uid = 1, .ps = space, .qp_type = type});
    }
    int destroy(std::uint32_t id) {
        return run(RDMA_USER_CM_CMD_DESTROY_ID, rdma_ucm_destroy_id{.id = id});
    }
    int set(std::uint32_t id, std::uint32_t name, std::uint32_t value, std::uint32_t size) {
        request.option = value;
        return run(RDMA_USER_CM_CMD_SET_OPTION,
                   rdma_ucm_set_option{.id = id, .optname = name, .optlen = size});
    }
    int bind(std::uint32_t id, const std::string& ip, std::uint16_t port) {
        return run(RDMA_USER_CM_CMD_BIND_IP, rdma_ucm_bind_ip{.addr = address(ip, port), .id = id});
    }
    int listen(std::uint32_t id, std::uint32_t backlog = 0) {
        return run(RDMA_USER_CM_CMD_LISTEN, rdma_ucm_listen{id, backlog});
    }
    std::uint32_t serve(std::uint32_t id, const std::string& ip, std::uint32_t backlog = 0) {
        REQUIRE(bind(id, ip, service_port) == 0);
        REQUIRE(listen(id, backlog) == 0);
        return id;
    }
    int resolve(std::uint32_t id, const std::string& ip) {
        return run(RDMA_USER_CM_CMD_RESOLVE_IP,
                   rdma_ucm_resolve_ip{.dst_addr = address(ip, service_port), .id = id});
    }
    std::uint32_t route_to(std::uint32_t id, const std::string& ip) {
        REQUIRE(resolve(id, ip) == 0);
        expect(EventType::address_resolved);
        REQUIRE(run(RDMA_USER_CM_CMD_RESOLVE_ROUTE, rdma_ucm_resolve_route{.id = id}) == 0);
        expect(EventType::route_resolved);
        return id;
    }
    int connect(std::uint32_t id, const rdma_ucm_conn_param& offer) {
        return run(RDMA_USER_CM_CMD_CONNECT, rdma_ucm_connect{.conn_param = offer, .id = id});
    }
    std::uint32_t dial(std::uint32_t id, const std::string& ip) {
        REQUIRE(connect(route_to(id, ip), parameters(0x100 + id)) == 0);
        return id;
    }
    int accept(std::uint32_t id, const rdma_ucm_conn_param& offer = {}) {
        return run(RDMA_USER_CM_CMD_ACCEPT,
                   rdma_ucm_accept{.uid = 2, .conn_param = offer, .id = id});
    }
    rdma_ucm_query_route_resp route(std::uint32_t id) {
        return ask<rdma_ucm_query_route_resp>(RDMA_USER_CM_CMD_QUERY_ROUTE,
                                              rdma_ucm_query{.id = id});
    }
    ib_uverbs_qp_attr attributes(std::uint32_t id, ibv_qp_state state) {
        return ask<ib_uverbs_qp_attr>(RDMA_USER_CM_CMD_INIT_QP_ATTR,
                                      rdma_ucm_init_qp_attr{.id = id, .qp_state = state});
    }

    EventRecord expect(EventType type, int status = 0) {
        REQUIRE(readable[request.channel]);
        const auto record = ask<EventRecord>(RDMA_USER_CM_CMD_GET_EVENT, rdma_ucm_get_event{});
        REQUIRE(record.event == static_cast<std::uint32_t>(type));
        CHECK(static_cast<int>(record.status) == status);
        return record;
    }
    bool is_quiet() {
        return !readable[request.channel] &&
               run(RDMA_USER_CM_CMD_GET_EVENT, rdma_ucm_get_event{}) == EAGAIN;
    }
    [[nodiscard]] std::string reason() const {
        return reply ? reply->remark : reply.error().reason;
    }

    static constexpr std::uint16_t service_port = 7174;
    std::map<ChannelId, bool> readable;
    ProcessIds client;
    Request request;
    Result<Reply> reply;

private:
    TestAdapter* device_;
};

// One device as it is without --netdev.
struct OneHost : World {
    TestAdapter device{*this, {"::1", "127.0.0.1", "192.0.2.1"}};
    Program server{device};
    Program client{device};
};

struct TwoHosts : World {
    TestAdapter here{*this, {"192.0.2.2"}};
    TestAdapter there{*this, {"fe80::1", "192.0.2.1"}};
    Program client{here};
    Program server{there};
};

}  // namespace urxe::cm::test
