#include "net/udp/source_ports.h"

#include <algorithm>

namespace urxe::udp {

void SourcePorts::keep_only(const std::vector<GidEntry>& addresses) {
    for (auto& [address, socket] : shared_) {
        if (std::ranges::count(addresses, address, &GidEntry::gid) == 0) {
            socket = {};
        }
    }
}

// Blocks are handed out in order, so a host's first ones get a port each.
Result<const SendSocket*> SourcePorts::for_block(const Route& route, Block block) {
    if (shared_.contains(route.source) && shared_.contains(route.destination)) {
        return &shared_.at(route.source);
    }
    return own(route, static_cast<unsigned>(block) % most_for_blocks);
}

const SendSocket* SourcePorts::for_another_flow(const Route& route,
                                                std::weak_ptr<const Path> path) {
    if (shared_.contains(route.destination)) {
        return nullptr;
    }
    auto& users = flows_[route.destination];
    for (unsigned number = 0; number < most_for_flows; ++number) {
        if (users[number].use_count() <= 1) {
            users[number] = std::move(path);
            return own(route, most_for_blocks + number).value_or(nullptr);
        }
    }
    return nullptr;
}

Result<const SendSocket*> SourcePorts::own(const Route& route, unsigned number) {
    const std::pair key(route.destination.is_ipv4(), number);
    if (const auto known = own_.find(key); known != own_.end()) {
        return &known->second;
    }
    Result<SendSocket> opened = SendSocket::open(route.destination);
    if (const auto shared = shared_.find(route.source);
        shared != shared_.end() && (!opened || opened->network() != shared->second.network())) {
        return &shared->second;
    }
    URXE_TRY(opened);
    return &own_.emplace(key, std::move(*opened)).first->second;
}

}  // namespace urxe::udp
