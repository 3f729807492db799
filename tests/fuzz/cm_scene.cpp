#include "tests/fuzz/cm_scene.h"

#include "tests/parse_gid.h"
#include "tests/sim/must.h"

namespace urxe::fuzz {
namespace {

using namespace std::chrono_literals;
using cm::Request;

template <class Body>
Request request_of(std::uint32_t number, const Body& body) {
    struct {
        rdma_ucm_cmd_hdr header;
        Body body;
    } const written{{number, sizeof body, 1024}, body};
    Request request;
    request.command.assign(cm::bytes_of(written).begin(), cm::bytes_of(written).end());
    return request;
}

}  // namespace

CmScene::CmScene() : port_{.gids = {{parse_gid("192.0.2.1"), 1}}} {
    client_->open_channel(cm::ChannelId{0}, {});
    client_->open_channel(cm::ChannelId{1}, {});
    const auto make_id = [this](std::uint32_t id, std::initializer_list<std::uint32_t> numbers) {
        for (const std::uint32_t number : numbers) {
            const auto reply = serve(sound_request(number, id));
            sim::expect(reply.has_value(), "command {}: {}", number, sim::reason_of(reply));
        }
    };
    for (const std::uint32_t id : {0, 1}) {
        make_id(id,
                {RDMA_USER_CM_CMD_CREATE_ID, RDMA_USER_CM_CMD_BIND_IP, RDMA_USER_CM_CMD_LISTEN});
    }
    for (const std::uint32_t id : {2, 3}) {
        make_id(id, {RDMA_USER_CM_CMD_CREATE_ID, RDMA_USER_CM_CMD_RESOLVE_IP,
                     RDMA_USER_CM_CMD_GET_EVENT, RDMA_USER_CM_CMD_RESOLVE_ROUTE,
                     RDMA_USER_CM_CMD_GET_EVENT, RDMA_USER_CM_CMD_CONNECT});
    }
}

// IDs with even numbers are for connections, and odd ones for datagrams.
Request CmScene::sound_request(std::uint32_t number, std::uint32_t id) const {
    const sockaddr_in6 here = cm::SocketAddress::of(port_.gids[0].gid, 7174).to_sockaddr();
    const sockaddr_in6 group = cm::SocketAddress::of(parse_gid("239.0.0.1"), 0).to_sockaddr();
    const rdma_ucm_conn_param offer{.qp_num = 0x4000 + id, .private_data_len = 8, .valid = 1};
    const auto space = static_cast<std::uint16_t>(id % 2 == 0 ? RDMA_PS_TCP : RDMA_PS_UDP);
    const auto with = [number](const auto& body) { return request_of(number, body); };
    switch (number) {
        case RDMA_USER_CM_CMD_CREATE_ID: return with(rdma_ucm_create_id{.uid = 1, .ps = space});
        case RDMA_USER_CM_CMD_BIND_IP: return with(rdma_ucm_bind_ip{.addr = here, .id = id});
        case RDMA_USER_CM_CMD_RESOLVE_IP:
            return with(rdma_ucm_resolve_ip{.dst_addr = here, .id = id});
        case RDMA_USER_CM_CMD_CONNECT: return with(rdma_ucm_connect{.conn_param = offer, .id = id});
        case RDMA_USER_CM_CMD_ACCEPT:  // the scene's own callers accept without parameters
            return with(rdma_ucm_accept{
                .uid = 1, .conn_param = id > 3 ? offer : rdma_ucm_conn_param{}, .id = id});
        case RDMA_USER_CM_CMD_JOIN_IP_MCAST:
            return with(rdma_ucm_join_ip_mcast{.addr = group, .id = id});
        case RDMA_USER_CM_CMD_SET_OPTION: return with(rdma_ucm_set_option{.id = id, .optlen = 1});
        case RDMA_USER_CM_CMD_DESTROY_ID:
        case RDMA_USER_CM_CMD_LEAVE_MCAST:
        case RDMA_USER_CM_CMD_MIGRATE_ID:
        case RDMA_USER_CM_CMD_QUERY:
        case RDMA_USER_CM_CMD_QUERY_ROUTE:
        case RDMA_USER_CM_CMD_INIT_QP_ATTR: return with(rdma_ucm_query{.id = id});
        default: return with(std::array<std::uint32_t, 76>{id});  // the rest mostly begin with it
    }
}

Result<cm::Reply> CmScene::serve(Request request) {
    request.free_handle = handles_;
    Result<cm::Reply> reply = client_->serve(request);
    if (reply && (reply->response.size() == sizeof handles_ ||
                  cm::is(cm::from_bytes<cm::EventRecord>(reply->response),
                         cm::EventType::connect_request))) {
        ++handles_;
    }
    manager_.advance();
    return reply;
}

void CmScene::command(Input& input) {
    const std::uint32_t number = input.get() % 32;
    const std::uint8_t choice = input.get();
    Request request = sound_request(number, choice % 8);
    request.channel = cm::ChannelId{choice >> 3 & 1U};
    request.former_channel = cm::ChannelId{choice >> 4 & 1U};
    input.damage(request.command);
    static_cast<void>(serve(request));
}

void CmScene::receive(Bytes mad) {
    manager_.receive({port_.gids[0].gid, port_.gids[0].gid}, mad);
    manager_.advance();
}

void CmScene::run_for(Duration time) {
    const Time end = now_ + time;
    while (true) {
        for (const std::size_t limit = delivered_ + 10'000; delivered_ < sent_.size();) {
            sim::expect(delivered_ < limit, "the manager answers its own answers for ever");
            receive(sent_[delivered_++]);
        }
        if (now_ == end) {
            return;
        }
        now_ = std::clamp(manager_.deadline(), now_ + 1us, end);
        manager_.advance();
    }
}

void CmScene::finish() {
    client_.reset();
    manager_.advance();
    run_for(1000h);
    sim::expect(manager_.agent().size() == 0, "a connection outlives its program");
}

}  // namespace urxe::fuzz
