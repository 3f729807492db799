#include "tests/fuzz/broker_scene.h"

#include "net/control/address.h"
#include "tests/parse_gid.h"
#include "tests/sim/endpoint.h"

#include <fcntl.h>
#include <linux/sockios.h>
#include <sys/ioctl.h>

namespace urxe::fuzz {
namespace {

using namespace broker;

constexpr DomainId first_domain{first_shared_domain + 1};
constexpr Qpn first_target(gsi_qpn.value() + 1);

const Address& own_address() {
    static const Address address = Address::of(fmt::format("fuzz-{}", getpid())).value();
    return address;
}

Fd open_listener() {
    Fd listener(socket(AF_UNIX, SOCK_SEQPACKET, 0));
    sim::expect(bind(listener.get(), own_address().data(), own_address().size()) == 0 &&
                    listen(listener.get(), 8) == 0,
                "cannot listen at {}", own_address().name());
    return listener;
}

bool has_unread_output(const Fd& socket) {
    int bytes = 0;
    return ioctl(socket.get(), SIOCOUTQ, &bytes) == 0 && bytes > 0;
}

// Throws if a message is malformed.
template <class Message>
std::optional<Message> last_message(const Fd& socket) {
    std::optional<Message> last;
    while (Result<Packet> packet = receive_packet(socket.get())) {
        last.emplace(decode<Message>(std::move(*packet)).value());
    }
    return last;
}

Fd copy_of(const Fd& file) {
    return duplicate(file.get()).value();
}

// The broker's, those of the two sessions, and one that nobody has. The device picks the two.
std::array<Block, 4> blocks = {broker_block, {}, {}, multicast_block};

Qpn any_qp(Input& input) {
    const std::uint8_t choice = input.get();
    return Qpn(static_cast<std::uint32_t>(blocks.at(choice / 4U % 4)) << block_shift |
               (first_target.value() + choice % 4));
}

std::string any_path(Input& input) {
    return input.pick({"/", "/a", "/a/b", "/c"});
}

Limits any_limits(Input& input) {
    return Limits::parse(input.pick({"qp=1", "qp=max", "hca_object=2", "mr_mem=4096"})).value();
}

Kind any_kind(Input& input) {
    return kinds[input.get() % kinds.size()].kind;
}

request::ModifyTarget step_to(ibv_qp_state state, Qpn target) {
    if (state < IBV_QPS_INIT || state > IBV_QPS_RTS) {
        return {target, {.qp_state = state}, IBV_QP_STATE};
    }
    const auto [attributes, mask] = sim::transition_to(state, IBV_QPT_XRC_RECV, {}, Qpn(5));
    return {target, attributes, static_cast<std::uint32_t>(mask)};
}

Request control_request(Input& input) {
    switch (input.get() % 12) {
        case 0: return request::ConfigureGroup{any_path(input), any_limits(input)};
        case 1: return request::HoldGroup{throwaway_group_path(any_path(input), "1", {})};
        case 2: return request::SetLimits{any_path(input), any_limits(input)};
        case 3: return request::RemoveGroup{any_path(input)};
        case 4: return request::ShowGroups{any_path(input)};
        case 5: return request::ShowGroups{};
        case 6: return request::ShowProcesses{};
        case 7: return request::SetPacketFaults{{.loss = 1}};
        case 8: return request::HoldPortDown{input.get() % 2 == 1};
        case 9: return request::FailQp{any_qp(input)};
        case 10: return request::FailCreation{any_kind(input), input.get() % 4U};
        default:
            return input.get() < 250 ? Request(request::ShowDevice{}) : request::RemoveDevice{};
    }
}

}  // namespace

BrokerScene::BrokerScene(const std::string& sysfs_root)
    : server_(loop_, open_listener(), "", sysfs_root) {
    for (Fd& file : files_) {
        file = create_shared_memory("fuzz", 1).value();
    }
    for (Client& client : clients_) {
        greet(client);
    }
    furnish(clients_[0], std::nullopt);
    furnish(clients_[1], first_target);
    for (const ibv_qp_state state : {IBV_QPS_INIT, IBV_QPS_RTR}) {
        std::get<reply::Done>(ask(clients_[0], step_to(state, first_target)).value());
    }
}

void BrokerScene::greet(Client& client) {
    client = {client.role, Fd(socket(AF_UNIX, SOCK_SEQPACKET, 0))};
    sim::expect(connect(client.requests.get(), own_address().data(), own_address().size()) == 0,
                "the broker no longer listens");
    Reply reply = ask(client, request::Hello{protocol_version(), client.role}).value();
    if (client.role == Role::session) {
        client.events = std::move(std::get<reply::SessionOpened>(reply).events);
    }
}

void BrokerScene::furnish(Client& client, std::optional<Qpn> target) {
    ask(client, request::OpenShare{ShareId{0}, "/a/b"});
    blocks.at(target ? 2 : 1) =
        std::get<BlockGrant>(ask(client, request::AcquireBlock{}).value()).block;
    ask(client, request::OpenDomain{copy_of(files_[0]), O_CREAT});
    std::get<reply::TargetHeld>(
        ask(client, request::HoldTarget{first_domain, target, first_target}).value());
}

Request BrokerScene::session_request(Input& input) const {
    const std::uint8_t choice = input.get();
    const ShareId share{choice % 2U};
    const Gid group = parse_gid(choice % 2 == 0 ? "239.0.0.1" : "ff0e::1");
    switch (input.get() % 24) {
        case 0: return request::OpenShare{share, any_path(input)};
        case 1: return request::CloseShare{share};
        case 2: return request::Charge{share, {any_kind(input), 1, choice * 64U}};
        case 3:
            return request::AcquireBlock{choice % 4U,
                                         choice < 128 ? std::nullopt : std::optional(blocks[1])};
        case 4: return request::ShareCapture{{.received = copy_of(files_[1])}};
        case 5: return request::Join{group};
        case 6: return request::Leave{group};
        case 7:
            return request::Multicast{{{group, group},
                                       {.service = Service::ud, .destination = multicast_qpn},
                                       std::vector<std::byte>(choice)}};
        case 8: return request::Inquire{any_qp(input)};
        case 9:
            return request::Report{choice % 8U | (choice & 8U) << 28, {{.number = any_qp(input)}}};
        case 10: return request::ShareCapture{{.received = copy_of(files_[choice % 2])}};
        default: return target_request(input);
    }
}

Request BrokerScene::target_request(Input& input) const {
    const std::uint32_t other = input.pick({0, 0, 0, 1, 2});
    const DomainId domain{static_cast<std::uint64_t>(first_domain) + other};
    const Qpn target(first_target.value() + other);
    const std::uint64_t connection = input.pick({1, 1, 2, 3});
    const std::uint8_t choice = input.get();
    switch (input.get() % 12) {
        case 0: return request::OpenDomain{copy_of(files_[other % 2]), choice & (O_CREAT | O_EXCL)};
        case 1: return request::CloseDomain{domain};
        case 2: return request::HoldTarget{domain, std::nullopt, any_qp(input)};
        case 3: return request::HoldTarget{domain, target, any_qp(input)};
        case 4: return request::ReleaseTarget{target, any_qp(input)};
        case 5: return step_to(static_cast<ibv_qp_state>(choice % 7), target);
        case 6: return request::QueryTarget{target};
        case 7:
            return request::TargetProgress{
                target, connection, choice < 240 ? std::optional(Sequencing{}) : std::nullopt};
        case 8:
            return request::TargetRaised{target, connection,
                                         input.pick({IBV_EVENT_COMM_EST, IBV_EVENT_QP_REQ_ERR})};
        default:
            const Header header{
                .service = Service::xrc, .destination = target, .srqn = any_qp(input).value()};
            return request::Relay{{{}, header, std::vector<std::byte>(choice)}};
    }
}

void BrokerScene::request(Input& input) {
    Client& client = clients_[input.pick({0, 0, 1, 1, 2})];
    Packet packet =
        encode(client.role == Role::session ? session_request(input) : control_request(input));
    input.damage(packet.bytes);
    // Junk would only end the connection, which is slow to make again.
    if (Result<Request> damaged = decode<Request>(std::move(packet))) {
        ask(client, std::move(*damaged));
    }
}

void BrokerScene::replace_client(Input& input) {
    greet(clients_[input.get() % clients_.size()]);
}

std::optional<Reply> BrokerScene::ask(Client& client, Request request) {
    if (!send_packet(client.requests.get(), encode(std::move(request)))) {
        greet(client);  // the broker has hung up
        return std::nullopt;
    }
    while (has_unread_output(client.requests)) {
        turn();
    }
    if (client.events) {
        last_message<Event>(client.events);
    }
    return last_message<Reply>(client.requests);
}

void BrokerScene::turn() {
    end_of_turn_.set(Time{});
    loop_.run();
}

void BrokerScene::finish() {
    for (Client& client : clients_) {
        client = {client.role};
    }
    Client& control = clients_.back();
    greet(control);
    broker::SharedDevice* device = server_.device();
    for (int turns = 0; device != nullptr && !device->process_table().describe_processes().empty();
         device = server_.device()) {
        sim::expect(++turns < 100, "a process outlives its connection");
        turn();
    }
    const std::vector<GroupReport> groups = server_.groups().show(std::nullopt).value();
    for (const GroupReport& group : groups) {
        for (const KeyReport& key : group.keys) {
            sim::expect(key.current == 0, "a charge is left in {}", group.path);
        }
    }
    sim::expect(device == nullptr || (device->process_table().owner_of(blocks[1]) == nullptr &&
                                      device->xrc().find(first_target) == nullptr),
                "a block or a target outlives its processes");
}

}  // namespace urxe::fuzz
