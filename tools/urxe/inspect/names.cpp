#include "tools/urxe/inspect/names.h"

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
