// Which socket a flow's packets leave from.
#pragma once

#include "net/udp/send_socket.h"
#include "rxe/path.h"
#include "rxe/port.h"

#include <array>
#include <map>
#include <memory>
#include <utility>
#include <vector>

namespace urxe::udp {

// Switches and receive queues spread traffic by its source port, so flows should differ in it. And
// another host's GRO merges packets from one port even if they are for different processes, so
// blocks must. Each port costs a descriptor, which bounds both.
class SourcePorts {
public:
    static constexpr unsigned most_for_blocks = 16;
    static constexpr unsigned most_for_flows = 8;

    // A socket that receives. It serves for this host, and for a process that has no descriptor
    // left or has moved to another network namespace.
    void share(const Gid& address, SendSocket socket) { shared_[address] = std::move(socket); }
    void keep_only(const std::vector<GidEntry>& addresses);

    Result<const SendSocket*> for_block(const Route& route, Block block);
    // One that no other flow to that host has, if there is one. It is free again when `path` has
    // no user but the link.
    const SendSocket* for_another_flow(const Route& route, std::weak_ptr<const Path> path);

private:
    Result<const SendSocket*> own(const Route& route, unsigned number);

    std::map<Gid, SendSocket> shared_;
    std::map<std::pair<bool, unsigned>, SendSocket> own_;  // by family and number
    std::map<Gid, std::array<std::weak_ptr<const Path>, most_for_flows>> flows_;  // by destination
};

}  // namespace urxe::udp
