// The path from a node to one address, in each of the network's modes.
#pragma once

#include "rxe/wire/icrc.h"
#include "tests/sim/network.h"

namespace urxe::sim {

class Link : public Path {
public:
    static std::shared_ptr<Link> make(Mode mode, Network& network, const Gid& destination);
    using Path::Path;

    // The receiver takes what waits for it. Says whether there was any.
    virtual bool drain() { return false; }
};

inline wire::Icrc icrc_for(const Route& route, std::size_t packet_size) {
    return {route, {roce_udp_port, roce_udp_port}, packet_size};
}

std::vector<std::string> encode(const Route& route, const Burst& burst);

}  // namespace urxe::sim
