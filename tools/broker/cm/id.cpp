#include "tools/broker/cm/id.h"

#include "tools/broker/cm/resolution.h"

namespace urxe::cm {
namespace {

constexpr std::uint32_t max_backlog = 1024;  // Linux's net.rdma_ucm.max_backlog
constexpr std::size_t max_written_events = 65536;
constexpr std::uint32_t max_ack_timeout = 31;

// Some servers tell their client the port between bind and listen. They win that race on hardware,
// where the client needs milliseconds to make its QP.
constexpr std::chrono::milliseconds time_to_listen{500};

constexpr std::array<std::string_view, 6> state_names = {
    "is not bound",
    "is bound, with no address resolved",
    "is listening",
    "has its address resolved, but no route",
    "has its route resolved, and is not connected",
    "has been used for a connection",
};

}  // namespace

Id::Id(Manager& manager, std::uint16_t space, ibv_qp_type qp_type)
    : Id(manager, ++manager.changes().last_key) {
    binding_.space = space;
    endpoint_.qp_type = qp_type;
    note_change();
}

Id::Id(Manager& manager, std::uint64_t key)
    : manager_(&manager), key_(key), binding_{.owner = this} {}

Status Id::resume(PendingEvents* channel) {
    if (state_ > State::connecting || (channel == nullptr && (uid_ != 0 || binding_.listening))) {
        return fail(EINVAL, "a saved rdma_cm ID is in no possible state");
    }
    channel_ = channel;
    if (state_ != State::idle && binding_.address.port != 0) {
        manager_->ports().restore(binding_);
    }
    if (state_ == State::connecting) {
        manager_->adopt(connection_, *this);
    }
    if (is_server_counted_) {
        remember_server();
    }
    return {};
}

Id::~Id() {
    manager_->changes().ids[key_] = nullptr;
    manager_->ports().unbind(binding_);
    forget_server();
    if (state_ == State::connecting) {
        manager_->release(connection_);
    }
    if (channel_ != nullptr) {
        channel_->withdraw(*this);
    }
}

void Id::hand_over(PendingEvents& channel, std::uint32_t handle, std::uint64_t uid) {
    channel_ = &channel;
    handle_ = handle;
    uid_ = uid;
    note_change();
}

void Id::migrate(PendingEvents& channel) {
    for (QueuedEvent& event : channel_->withdraw(*this)) {
        channel.push(std::move(event));
    }
    channel_ = &channel;
}

Status Id::set_option(std::uint32_t name, std::uint32_t size, std::uint32_t value) {
    const bool is_flag = name == RDMA_OPTION_ID_REUSEADDR || name == RDMA_OPTION_ID_AFONLY;
    if (name > RDMA_OPTION_ID_ACK_TIMEOUT) {
        return fail(ENOSYS, "there is no rdma_cm option {}", name);
    }
    if (const std::size_t expected = is_flag ? sizeof(int) : 1; size != expected) {
        return fail(EINVAL, "rdma_cm option {} takes {} bytes, not {}", name, expected, size);
    }
    switch (name) {
        case RDMA_OPTION_ID_TOS: type_of_service_ = static_cast<std::uint8_t>(value); break;
        case RDMA_OPTION_ID_REUSEADDR:
            if (value == 0 || state_ == State::listening) {
                URXE_TRY(expect(State::idle, "change REUSEADDR on"));
            }
            binding_.reuse = value != 0;
            break;
        case RDMA_OPTION_ID_AFONLY:
            if (state_ != State::bound) {
                URXE_TRY(expect(State::idle, "change AFONLY on"));
            }
            binding_.family_only = value != 0;
            break;
        default:
            if (is_datagram() || endpoint_.qp_type == IBV_QPT_UC || value > max_ack_timeout) {
                return fail(EINVAL, "ACK timeout {}: it goes up to {}, on a reliable connection",
                            value, max_ack_timeout);
            }
            endpoint_.ack_timeout = static_cast<std::uint8_t>(value);
    }
    return {};
}

Status Id::bind(const SocketAddress& address) {
    URXE_TRY(expect(State::idle, "bind"));
    if (address.family == AF_UNSPEC) {
        return fail(EINVAL, "the address to bind has no family");
    }
    const Result<Gid> carrier =
        address.is_wildcard() ? Gid{} : carrier_of(manager_->adapter(), address);
    URXE_TRY(carrier);
    binding_.address = address;
    binding_.may_listen_until = now() + time_to_listen;
    URXE_TRY(manager_->ports().bind(binding_));
    endpoint_.local = binding_.address;
    // A loopback address that the device lacks does not name it, or libfabric would offer that
    // address to other hosts.
    endpoint_.path.source = address.ip.is_loopback() && *carrier != address.ip ? Gid{} : *carrier;
    state_ = State::bound;
    return {};
}

void Id::unbind() {
    if (state_ == State::bound) {
        manager_->ports().unbind(binding_);
        endpoint_.local = binding_.address = {};
        endpoint_.path.source = {};
        state_ = State::idle;
    }
}

Status Id::listen(std::uint32_t backlog) {
    if (state_ == State::idle) {
        URXE_TRY(bind(SocketAddress::wildcard(AF_INET)));
    }
    URXE_TRY(expect(State::bound, "listen on"));
    URXE_TRY(manager_->ports().listen(binding_));
    backlog_ = backlog == 0 ? max_backlog : std::min(backlog, max_backlog);
    state_ = State::listening;
    return {};
}

Status Id::resolve_address(const SocketAddress& source, const SocketAddress& destination) {
    if (destination.family == AF_UNSPEC) {
        return fail(EINVAL, "the address to resolve has no family");
    }
    if (state_ == State::idle) {
        const bool given = source.family != AF_UNSPEC;
        URXE_TRY(bind(given ? source : SocketAddress::wildcard(destination.family)));
    }
    URXE_TRY(expect(State::bound, "resolve an address for"));
    if (endpoint_.local.family != destination.family) {
        return fail(EINVAL, "{} and {} are of different families", endpoint_.local.ip,
                    destination.ip);
    }
    auto resolution = resolve(manager_->adapter(), endpoint_.local, destination);
    URXE_TRY(resolution);
    endpoint_.local = binding_.address = resolution->source;
    endpoint_.remote = resolution->destination;
    endpoint_.path = resolution->path;
    state_ = State::address_resolved;
    post(make_record(EventType::address_resolved));
    return {};
}

Status Id::resolve_route() {
    URXE_TRY(expect(State::address_resolved, "resolve a route for"));
    endpoint_.path.traffic_class = type_of_service_;
    endpoint_.mtu = mtu_code(port().mtu);
    state_ = State::route_resolved;
    post(make_record(EventType::route_resolved));
    return {};
}

// This only names the group. The device joins it when a QP is attached, which librdmacm does next.
Status Id::join(const SocketAddress& group, std::uint32_t membership, std::uint64_t uid) {
    if (state_ != State::bound || !endpoint_.is_on_device()) {
        URXE_TRY(expect(State::address_resolved, "join a multicast group with"));
    }
    if (!is_datagram()) {
        return fail(EINVAL, "only an ID for UD can join a multicast group: use RDMA_PS_UDP");
    }
    if (!group.ip.is_multicast() || group.ip.is_ipv4() != endpoint_.path.source.is_ipv4()) {
        return fail(EINVAL, "{} is not a multicast address of the same family as {}", group.ip,
                    endpoint_.path.source);
    }
    auto vector = address_vector(port(), {.source = endpoint_.path.source,
                                          .destination = group.ip,
                                          .traffic_class = type_of_service_});
    URXE_TRY(vector);
    EventRecord record = make_record(EventType::multicast_join);
    record.uid = uid;
    record.id = membership;
    record.param.ud = {.qp_num = multicast_qpn.value(), .qkey = datagram_qkey, .ah_attr = *vector};
    channel_->push({.owner = this, .record = record});
    memberships_.insert(membership);
    return {};
}

void Id::leave(std::uint32_t membership) {
    channel_->withdraw(*this, membership);
    memberships_.erase(membership);
    note_change();
}

Status Id::write_event(const WriteEvent& event) {
    EventRecord record{.event = event.event, .status = event.status};
    if (!is(record, EventType::user) && !is(record, EventType::internal)) {
        return fail(EINVAL, "a program cannot write an event of type {}", event.event);
    }
    if (channel_->count(*this) >= max_written_events) {
        return fail(ENOMEM, "the ID has {} events that were not taken", max_written_events);
    }
    std::memcpy(&record.param, &event.argument, sizeof event.argument);
    post(record);
    return {};
}

void Id::port_changed(const Port& before) {
    if (const Gid& gid = endpoint_.path.source; before.index_of(gid) && !port().index_of(gid)) {
        post(make_record(EventType::address_change),
             fmt::format("{} is no longer an address of this device", gid));
    }
}

Status Id::expect(State state, std::string_view action) const {
    if (state_ == state) {
        return {};
    }
    return fail(EINVAL, "cannot {} an ID that {}", action,
                state_names.at(static_cast<std::size_t>(state_)));
}

// A request that fails before it is accepted has no one to tell: its accept will fail instead.
void Id::post(EventRecord record, std::string reason, std::unique_ptr<Id> request) {
    if (uid_ != 0) {
        record.uid = uid_;
        record.id = handle_;
        channel_->push({this, record, std::move(reason), std::move(request)});
    }
}

}  // namespace urxe::cm
