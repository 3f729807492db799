#include "verbs_provider/trace/cm_calls.h"

#include "net/control/cm/socket_address.h"
#include "rxe/verbs.h"
#include "verbs_provider/cm/command_fields.h"
#include "verbs_provider/trace/show.h"

#include <array>
#include <cstdint>
#include <string>

namespace urxe::provider::trace {
namespace {

// By RDMA_USER_CM_CMD_*. librdmacm makes the queries by itself.
constexpr std::array cm_call_names = {
    "rdma_create_id",      "rdma_destroy_id",      "rdma_bind_addr",      "rdma_resolve_addr",
    "rdma_resolve_route",  "ucma_query_route",     "rdma_connect",        "rdma_listen",
    "rdma_accept",         "rdma_reject",          "rdma_disconnect",     "rdma_init_qp_attr",
    "rdma_get_cm_event",   "rdma_get_option",      "rdma_set_option",     "rdma_notify",
    "rdma_join_multicast", "rdma_leave_multicast", "rdma_migrate_id",     "ucma_query",
    "rdma_bind_addr",      "rdma_resolve_addr",    "rdma_join_multicast", "rdma_resolve_addrinfo",
    "rdma_write_cm_event"};

constexpr std::array cm_event_names = {
    "ADDR_RESOLVED",     "ADDR_ERROR",       "ROUTE_RESOLVED", "ROUTE_ERROR",
    "CONNECT_REQUEST",   "CONNECT_RESPONSE", "CONNECT_ERROR",  "UNREACHABLE",
    "REJECTED",          "ESTABLISHED",      "DISCONNECTED",   "DEVICE_REMOVAL",
    "MULTICAST_JOIN",    "MULTICAST_ERROR",  "ADDR_CHANGE",    "TIMEWAIT_EXIT",
    "ADDRINFO_RESOLVED", "ADDRINFO_ERROR",   "USER",           "INTERNAL"};

Field id_field(std::string_view name, std::uint32_t id) {
    return {name, fmt::format("id#{}", id)};
}

Field address_field(std::string_view name, const auto& sockaddr) {
    const auto address = cm::SocketAddress::parse(cm::bytes_of(sockaddr));
    if (!address) {
        return {name,
                fmt::format("{{family={}}}", cm::from_bytes<sa_family_t>(cm::bytes_of(sockaddr)))};
    }
    return {name, address->family != AF_UNSPEC ? address->to_string() : "NULL"};
}

Field parameters_field(const rdma_ucm_conn_param& param) {
    if (param.valid == 0) {
        return {"conn_param", "NULL"};
    }
    return {"conn_param",
            braced({URXE_FIELD(param, qp_num), URXE_FIELD(param, private_data_len),
                    URXE_FIELD(param, responder_resources), URXE_FIELD(param, initiator_depth),
                    URXE_FIELD(param, retry_count), URXE_FIELD(param, rnr_retry_count)})};
}

std::string_view port_space_name(std::uint16_t space) {
    switch (space) {
        case RDMA_PS_TCP: return "RDMA_PS_TCP";
        case RDMA_PS_UDP: return "RDMA_PS_UDP";
        case RDMA_PS_IB: return "RDMA_PS_IB";
        case RDMA_PS_IPOIB: return "RDMA_PS_IPOIB";
        default: return "unknown";
    }
}

template <class Body>
Fields resolution_fields(const Body& body) {
    return {id_field("id", body.id), address_field("src_addr", body.src_addr),
            address_field("dst_addr", body.dst_addr), URXE_FIELD(body, timeout_ms)};
}

template <class Body>
Fields id_and_address(const Body& body) {
    return {id_field("id", body.id), address_field("addr", body.addr)};
}

Fields cm_inputs(int channel, const cm::Command& command) {
    const Field id = id_field("id", handle_of(command));
    switch (command.number) {
        case RDMA_USER_CM_CMD_CREATE_ID:
            return {field("channel", channel),
                    field("ps", port_space_name(command.as<rdma_ucm_create_id>().ps))};
        case RDMA_USER_CM_CMD_GET_EVENT: return {field("channel", channel)};
        case RDMA_USER_CM_CMD_MIGRATE_ID: return {id, field("channel", channel)};
        case RDMA_USER_CM_CMD_BIND_IP: return id_and_address(command.as<rdma_ucm_bind_ip>());
        case RDMA_USER_CM_CMD_BIND: return id_and_address(command.as<rdma_ucm_bind>());
        case RDMA_USER_CM_CMD_JOIN_IP_MCAST:
            return id_and_address(command.as<rdma_ucm_join_ip_mcast>());
        case RDMA_USER_CM_CMD_JOIN_MCAST: return id_and_address(command.as<rdma_ucm_join_mcast>());
        case RDMA_USER_CM_CMD_LEAVE_MCAST: return {field("membership", handle_of(command))};
        case RDMA_USER_CM_CMD_RESOLVE_IP:
            return resolution_fields(command.as<rdma_ucm_resolve_ip>());
        case RDMA_USER_CM_CMD_RESOLVE_ADDR:
            return resolution_fields(command.as<rdma_ucm_resolve_addr>());
        case RDMA_USER_CM_CMD_RESOLVE_ROUTE:
            return {id, URXE_FIELD(command.as<rdma_ucm_resolve_route>(), timeout_ms)};
        case RDMA_USER_CM_CMD_LISTEN:
            return {id, URXE_FIELD(command.as<rdma_ucm_listen>(), backlog)};
        case RDMA_USER_CM_CMD_CONNECT:
            return {id, parameters_field(command.as<rdma_ucm_connect>().conn_param)};
        case RDMA_USER_CM_CMD_ACCEPT:
            return {id, parameters_field(command.as<rdma_ucm_accept>().conn_param)};
        case RDMA_USER_CM_CMD_REJECT:
            return {id, URXE_FIELD(command.as<rdma_ucm_reject>(), private_data_len)};
        case RDMA_USER_CM_CMD_INIT_QP_ATTR:
            return {id, URXE_FIELD(command.as<rdma_ucm_init_qp_attr>(), qp_state)};
        case RDMA_USER_CM_CMD_NOTIFY: return {id, URXE_FIELD(command.as<rdma_ucm_notify>(), event)};
        case RDMA_USER_CM_CMD_SET_OPTION: {
            const auto body = command.as<rdma_ucm_set_option>();
            return {id, URXE_FIELD(body, level), URXE_FIELD(body, optname)};
        }
        default: return {id};
    }
}

Fields cm_outputs(const cm::Command& command) {
    const Bytes response = response_of(command).value_or(MutableBytes());
    if (command.number == RDMA_USER_CM_CMD_CREATE_ID) {
        return {id_field("id", cm::from_bytes<rdma_ucm_create_id_resp>(response).id)};
    }
    if (command.number != RDMA_USER_CM_CMD_GET_EVENT) {
        return {};
    }
    const auto record = cm::from_bytes<cm::EventRecord>(response);
    const char* name = record.event < cm_event_names.size() ? cm_event_names.at(record.event) : "?";
    return {{"event", fmt::format("RDMA_CM_EVENT_{}", name)},
            id_field("id", record.id),
            field("status", static_cast<std::int32_t>(record.status))};
}

}  // namespace

Call describe_cm_call(int channel, const cm::Command& command, bool has_succeeded) {
    Call call = {
        command.number < cm_call_names.size() ? cm_call_names.at(command.number) : "ucma_unknown",
        cm_inputs(channel, command)};
    for (Field& output : has_succeeded ? cm_outputs(command) : Fields()) {
        call.arguments.push_back(std::move(output));
    }
    return call;
}

}  // namespace urxe::provider::trace
