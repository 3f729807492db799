// One UDP port on one local address, shared by the processes of a device.
#pragma once

#include "net/udp/receive_socket.h"
#include "net/udp/steering.h"

#include <optional>
#include <set>
#include <vector>

namespace urxe::udp {

// An SO_REUSEPORT group in which the kernel steers each packet by the block of its destination QP.
//
// Steering names a socket by its index, and when a socket closes the last one takes its index. So
// this closes none, and uses only indices below the number that it holds: those never change.
class PortGroup {
public:
    // Port 0 takes any free port. EADDRINUSE if anyone has this one, even another such group.
    static Result<PortGroup> open(const GidEntry& address, std::uint16_t port);
    // Takes the port from a group whose owner has died. Those of its sockets that others still hold
    // get no more packets, and may close at any time.
    static Result<PortGroup> take_over(const GidEntry& address, std::uint16_t port);

    [[nodiscard]] const GidEntry& address() const { return address_; }
    [[nodiscard]] std::uint16_t port() const { return port_; }

    // Gets the packets for the broker's block and, unless the group is crowded, for every block
    // that is not assigned.
    ReceiveSocket& own_socket() { return *own_; }

    // Steers the block's packets to an empty socket, and gives a descriptor of it for the owner.
    Result<Fd> assign(Block block);
    // Steers them to the socket of `first`, which is assigned.
    Status assign_beside(Block block, Block first);
    // Does nothing if the block is not assigned.
    void release(Block block);

private:
    PortGroup(const GidEntry& address, std::uint16_t port, bool has_strangers);
    static Result<PortGroup> start(PortGroup group);

    Result<std::uint32_t> idle_socket_for(Block block);
    Status add_socket();
    void find_index(std::uint32_t index);
    Status steer(Block block, std::uint32_t index);
    Status attach_program(const Fd& socket) const;

    GidEntry address_;
    std::uint16_t port_;
    bool has_strangers_;                   // sockets of an earlier owner may be in the group
    std::map<std::uint32_t, Fd> sockets_;  // by index
    std::vector<Fd> unplaced_;             // among strangers, those whose index is not known yet
    std::set<std::uint32_t> idle_;
    SteeringTable table_;
    std::optional<ReceiveSocket> own_;
};

}  // namespace urxe::udp
