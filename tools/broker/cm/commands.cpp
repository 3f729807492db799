// Decodes the commands of <rdma/rdma_user_cm.h>, and encodes their responses.
//
// Only the program's side knows how many events reached the program. So it, and not the broker,
// fills in the responses of DESTROY_ID, LEAVE_MCAST and MIGRATE_ID.
#include "tools/broker/cm/process_ids.h"

namespace urxe::cm {
namespace {

constexpr std::size_t max_memberships = 1U << 16;

// How much of a structure every version of librdmacm knows.
template <class T>
constexpr std::size_t required = sizeof(T);
template <>
constexpr std::size_t required<rdma_ucm_connect> = offsetof(rdma_ucm_connect, ece);
template <>
constexpr std::size_t required<rdma_ucm_accept> = offsetof(rdma_ucm_accept, ece);
template <>
constexpr std::size_t required<EventRecord> = offsetof(EventRecord, reserved);
template <>
constexpr std::size_t required<rdma_ucm_query_route_resp> =
    offsetof(rdma_ucm_query_route_resp, ibdev_index);
template <>
constexpr std::size_t required<rdma_ucm_query_addr_resp> =
    offsetof(rdma_ucm_query_addr_resp, ibdev_index);

template <class Body>
Result<Body> body_of(const Command& command) {
    if (command.body.size() < required<Body>) {
        return fail(EINVAL, "rdma_cm command {} takes {} bytes, not {}", command.number,
                    required<Body>, command.body.size());
    }
    return command.as<Body>();
}

template <class Response>
Status check_room(const Command& command) {
    if (command.room < required<Response>) {
        return fail(ENOSPC, "rdma_cm command {} answers with {} bytes, and has room for {}",
                    command.number, required<Response>, command.room);
    }
    return {};
}

template <class Response>
Status respond(const auto& call, const Response& response) {
    URXE_TRY(check_room<Response>(call.command));
    const Bytes bytes = bytes_of(response);
    call.reply.response.assign(bytes.begin(), bytes.end());
    call.reply.response.resize(std::min<std::size_t>(bytes.size(), call.command.room));
    return {};
}

Result<ibv_qp_type> qp_type_of(const rdma_ucm_create_id& body) {
    constexpr std::array types = {IBV_QPT_RC, IBV_QPT_UC, IBV_QPT_UD, IBV_QPT_XRC_SEND,
                                  IBV_QPT_XRC_RECV};
    switch (body.ps) {
        case RDMA_PS_TCP: return IBV_QPT_RC;
        case RDMA_PS_UDP:
        case RDMA_PS_IPOIB: return IBV_QPT_UD;
        case RDMA_PS_IB:
            if (const auto* type = std::ranges::find(types, body.qp_type); type != types.end()) {
                return *type;
            }
            return fail(EINVAL, "there is no rdma_cm ID for QP type {}", body.qp_type);
        default: return fail(EINVAL, "there is no port space {:#x}", body.ps);
    }
}

Status bind_address(Id& id, const auto& body) {
    return SocketAddress::parse(bytes_of(body.addr)).and_then([&](const SocketAddress& address) {
        return id.bind(address);
    });
}

Status unbind_address(Id& id, const rdma_ucm_bind_ip& /*body*/) {
    id.unbind();
    return {};
}

Status resolve_address(Id& id, const auto& body) {
    auto source = SocketAddress::parse(bytes_of(body.src_addr));
    auto destination = SocketAddress::parse(bytes_of(body.dst_addr));
    URXE_TRY(source);
    URXE_TRY(destination);
    return id.resolve_address(*source, *destination);
}

Status resolve_route(Id& id, const rdma_ucm_resolve_route& /*body*/) {
    return id.resolve_route();
}

Status listen(Id& id, const rdma_ucm_listen& body) {
    return id.listen(body.backlog);
}

Status connect(Id& id, const rdma_ucm_connect& body) {
    if (body.conn_param.valid == 0) {
        return fail(EINVAL, "a connection needs parameters");
    }
    return id.connect(body.conn_param, body.ece);
}

// Without parameters, it is the active side that accepts the reply.
Status accept(Id& id, const rdma_ucm_accept& body) {
    return body.conn_param.valid != 0 ? id.accept(body.conn_param, body.ece, body.uid)
                                      : id.establish();
}

Status reject(Id& id, const rdma_ucm_reject& body) {
    const auto reason = body.reason == 0 ? RejectReason::consumer : RejectReason{body.reason};
    if (reason != RejectReason::consumer && reason != RejectReason::vendor_option) {
        return fail(EINVAL, "a program cannot reject with reason {}", body.reason);
    }
    return id.reject(reason, bytes_of(body.private_data).first(body.private_data_len));
}

Status disconnect(Id& id, const rdma_ucm_disconnect& /*body*/) {
    return id.disconnect();
}

Status notify(Id& id, const rdma_ucm_notify& body) {
    if (body.event != IBV_EVENT_COMM_EST) {
        return fail(EINVAL, "rdma_notify takes IBV_EVENT_COMM_EST, not event {}", body.event);
    }
    return id.notice_traffic();
}

Status write_event(Id& id, const WriteEvent& body) {
    return id.write_event(body);
}

}  // namespace

template <class Body>
Status ProcessIds::with_id(const Call& call, auto act) {
    auto body = body_of<Body>(call.command);
    URXE_TRY(body);
    auto id = find(body->id, call.channel);
    URXE_TRY(id);
    if constexpr (!std::is_invocable_v<decltype(act), const Id&, const Body&>) {
        (*id)->note_change();
    }
    return act(**id, *body);
}

template <class Body>
Status ProcessIds::join(const Call& call) {
    return with_id<Body>(call, [&](Id& id, const Body& body) -> Status {
        URXE_TRY(check_room<rdma_ucm_create_id_resp>(call.command));
        if (memberships_.size() >= max_memberships) {
            return fail(ENOMEM, "this process has joined {} times, which is the limit",
                        max_memberships);
        }
        auto group = SocketAddress::parse(bytes_of(body.addr));
        URXE_TRY(group);
        const std::uint32_t membership = call.request.free_handle;
        URXE_TRY(id.join(*group, membership, body.uid));
        memberships_[membership] = body.id;
        return respond(call, rdma_ucm_create_id_resp{membership});
    });
}

Status ProcessIds::run(const Call& call) {
    const auto simply = [&]<class Body>(Status (*act)(Id&, const Body&)) {
        return with_id<Body>(call, act);
    };
    switch (call.command.number) {
        case RDMA_USER_CM_CMD_CREATE_ID: return create_id(call);
        case RDMA_USER_CM_CMD_DESTROY_ID: return destroy_id(call);
        case RDMA_USER_CM_CMD_MIGRATE_ID: return migrate_id(call);
        case RDMA_USER_CM_CMD_GET_EVENT: return get_event(call);
        case RDMA_USER_CM_CMD_SET_OPTION: return set_option(call);
        case RDMA_USER_CM_CMD_QUERY_ROUTE: return query_route(call);
        case RDMA_USER_CM_CMD_QUERY: return query(call);
        case RDMA_USER_CM_CMD_INIT_QP_ATTR: return init_qp_attributes(call);
        case RDMA_USER_CM_CMD_JOIN_IP_MCAST: return join<rdma_ucm_join_ip_mcast>(call);
        case RDMA_USER_CM_CMD_JOIN_MCAST: return join<rdma_ucm_join_mcast>(call);
        case RDMA_USER_CM_CMD_LEAVE_MCAST: return leave(call);
        case RDMA_USER_CM_CMD_BIND_IP:
            return simply(call.request.unbinds ? unbind_address : &bind_address<rdma_ucm_bind_ip>);
        case RDMA_USER_CM_CMD_BIND: return simply(&bind_address<rdma_ucm_bind>);
        case RDMA_USER_CM_CMD_RESOLVE_IP: return simply(&resolve_address<rdma_ucm_resolve_ip>);
        case RDMA_USER_CM_CMD_RESOLVE_ADDR: return simply(&resolve_address<rdma_ucm_resolve_addr>);
        case RDMA_USER_CM_CMD_RESOLVE_ROUTE: return simply(resolve_route);
        case RDMA_USER_CM_CMD_LISTEN: return simply(listen);
        case RDMA_USER_CM_CMD_CONNECT: return simply(connect);
        case RDMA_USER_CM_CMD_ACCEPT: return simply(accept);
        case RDMA_USER_CM_CMD_REJECT: return simply(reject);
        case RDMA_USER_CM_CMD_DISCONNECT: return simply(disconnect);
        case RDMA_USER_CM_CMD_NOTIFY: return simply(notify);
        case write_event_command: return simply(write_event);
        default: return fail(ENOSYS, "rdma_cm command {} is not for RoCE", call.command.number);
    }
}

Status ProcessIds::create_id(const Call& call) {
    auto body = body_of<rdma_ucm_create_id>(call.command);
    URXE_TRY(body);
    URXE_TRY(check_room<rdma_ucm_create_id_resp>(call.command));
    auto type = qp_type_of(*body);
    URXE_TRY(type);
    URXE_TRY(insert(call, std::make_unique<Id>(*manager_, body->ps, *type), body->uid));
    return respond(call, rdma_ucm_create_id_resp{call.request.free_handle});
}

Status ProcessIds::destroy_id(const Call& call) {
    return with_id<rdma_ucm_destroy_id>(call, [&](Id& id, const auto& body) -> Status {
        if (call.request.fails_if_events && call.channel.count(id) > 0) {
            return Failure(Error{.code = EBUSY});
        }
        erase(body.id);
        return Status{};
    });
}

Status ProcessIds::migrate_id(const Call& call) {
    const auto former = channels_.find(call.request.former_channel);
    if (former == channels_.end()) {
        return fail(EINVAL, "the descriptor to migrate from is not an event channel");
    }
    return with_id<rdma_ucm_migrate_id>({call.request, former->second, call.command, call.reply},
                                        [&](Id& id, const auto&) {
                                            id.migrate(call.channel);
                                            return Status{};
                                        });
}

Status ProcessIds::get_event(const Call& call) {
    URXE_TRY(check_room<EventRecord>(call.command));
    auto event = call.channel.pop();
    if (!event) {
        return Failure(Error{.code = EAGAIN});
    }
    if (event->request) {
        URXE_TRY(insert(call, std::move(event->request), 0));
        event->record.id = call.request.free_handle;
    }
    call.reply.owner = event->owner->handle();
    call.reply.remark = std::move(event->reason);
    return respond(call, event->record);
}

Status ProcessIds::set_option(const Call& call) {
    return with_id<rdma_ucm_set_option>(call, [&](Id& id, const auto& body) -> Status {
        if (body.level != RDMA_OPTION_ID) {
            return fail(ENOSYS, "rdma_cm options of level {} are not for RoCE", body.level);
        }
        return id.set_option(body.optname, body.optlen, call.request.option);
    });
}

Status ProcessIds::query_route(const Call& call) {
    return with_id<rdma_ucm_query>(call, [&](const Id& id, const auto&) {
        return respond(call, describe_route(id.endpoint(), manager_->adapter().guid()));
    });
}

Status ProcessIds::query(const Call& call) {
    const std::uint64_t guid = manager_->adapter().guid();
    return with_id<rdma_ucm_query>(call, [&](const Id& id, const auto& body) -> Status {
        const Endpoint& endpoint = id.endpoint();
        switch (body.option) {
            case RDMA_USER_CM_QUERY_ADDR: return respond(call, describe_addresses(endpoint, guid));
            case RDMA_USER_CM_QUERY_GID: return respond(call, describe_gids(endpoint, guid));
            case RDMA_USER_CM_QUERY_PATH: return respond(call, describe_path(endpoint));
            default: return fail(ENOSYS, "rdma_cm query {} is not for RoCE", body.option);
        }
    });
}

Status ProcessIds::init_qp_attributes(const Call& call) {
    return with_id<rdma_ucm_init_qp_attr>(call, [&](const Id& id, const auto& body) {
        return qp_attributes(manager_->adapter().port(), id.endpoint(), body.qp_state)
            .and_then([&](const auto& attributes) { return respond(call, attributes); });
    });
}

Status ProcessIds::leave(const Call& call) {
    auto body = body_of<rdma_ucm_destroy_id>(call.command);
    URXE_TRY(body);
    const auto membership = memberships_.find(body->id);
    if (membership == memberships_.end()) {
        return fail(ENOENT, "there is no multicast membership with handle {}", body->id);
    }
    auto id = find(membership->second, call.channel);
    URXE_TRY(id);
    (*id)->leave(body->id);
    memberships_.erase(membership);
    return {};
}

}  // namespace urxe::cm
