#include "tools/urxe/inspect/names.h"

#include "net/control/cm/abi.h"

#include <infiniband/verbs.h>
#include <net/if.h>

#include <array>

namespace urxe::cli {

std::string_view type_name(const QpReport& qp) {
    switch (qp.type) {
        case IBV_QPT_RC: return "RC";
        case IBV_QPT_UC: return "UC";
        case IBV_QPT_UD: return "UD";
        case IBV_QPT_XRC_SEND: return "XRC_SEND";
        case IBV_QPT_XRC_RECV: return "XRC_RECV";
        default: return "unknown";
    }
}

std::string_view state_name(const QpReport& qp) {
    static constexpr std::array names = {"RESET", "INIT", "RTR", "RTS", "SQD", "SQE", "ERR"};
    return qp.state < names.size() ? names.at(qp.state) : "unknown";
}

bool has_peer(const QpReport& qp) {
    return !qp.peer_gid.is_zero();
}

std::map<Qpn, broker::QueuesReport> queues_by_qp(const broker::Snapshot& snapshot) {
    std::map<Qpn, broker::QueuesReport> found;
    for (const broker::QueuesReport& queues : snapshot.queues) {
        found[queues.qp] = queues;
    }
    return found;
}

std::string_view arming_name(const broker::CqReport& cq) {
    switch (cq.armed) {
        case broker::CqReport::Armed::for_solicited: return "solicited";
        case broker::CqReport::Armed::for_any: return "any";
        default: return "no";
    }
}

std::string_view state_name(const broker::CmIdReport& id) {
    static constexpr std::array names = {
        "IDLE",        "BOUND",      "LISTEN",       "ADDR_RESOLVED", "ROUTE_RESOLVED",
        "REQ_SENT",    "REQ_UNREAD", "REQ_RECEIVED", "REP_SENT",      "REP_RECEIVED",
        "ESTABLISHED", "DREQ_SENT",  "CLOSED"};
    const auto state = static_cast<std::size_t>(id.state);
    return state < names.size() ? names.at(state) : "unknown";
}

std::string_view cm_event_name(std::uint8_t type) {
    switch (static_cast<cm::EventType>(type)) {
        case cm::EventType::address_resolved: return "RDMA_CM_EVENT_ADDR_RESOLVED";
        case cm::EventType::route_resolved: return "RDMA_CM_EVENT_ROUTE_RESOLVED";
        case cm::EventType::connect_request: return "RDMA_CM_EVENT_CONNECT_REQUEST";
        case cm::EventType::connect_response: return "RDMA_CM_EVENT_CONNECT_RESPONSE";
        case cm::EventType::unreachable: return "RDMA_CM_EVENT_UNREACHABLE";
        case cm::EventType::rejected: return "RDMA_CM_EVENT_REJECTED";
        case cm::EventType::established: return "RDMA_CM_EVENT_ESTABLISHED";
        case cm::EventType::disconnected: return "RDMA_CM_EVENT_DISCONNECTED";
        case cm::EventType::device_removal: return "RDMA_CM_EVENT_DEVICE_REMOVAL";
        case cm::EventType::multicast_join: return "RDMA_CM_EVENT_MULTICAST_JOIN";
        case cm::EventType::address_change: return "RDMA_CM_EVENT_ADDR_CHANGE";
        case cm::EventType::timewait_exit: return "RDMA_CM_EVENT_TIMEWAIT_EXIT";
        case cm::EventType::user: return "RDMA_CM_EVENT_USER";
        default: return "RDMA_CM_EVENT_INTERNAL";
    }
}

std::string_view state_name(const Port& port) {
    return port.active ? "ACTIVE" : "DOWN";
}

std::string_view link_name(LinkChoice link) {
    return link == LinkChoice::udp ? "udp" : "auto";
}

std::string interface_name(const GidEntry& entry) {
    std::array<char, IF_NAMESIZE> name{};
    if_indextoname(entry.ifindex, name.data());
    return name.data();
}

}  // namespace urxe::cli
