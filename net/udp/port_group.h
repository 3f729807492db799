// One UDP port on one local address, shared by the processes of a device.
#pragma once

#include "net/udp/receive_socket.h"
#include "rxe/types.h"

#include <vector>

namespace urxe::udp {

// An SO_REUSEPORT group in which the kernel steers each packet by the block of its destination QP.
// Closing a member would renumber the others, so sockets are kept, and used again.
class PortGroup {
public:
    // Port 0 takes any free port. EADDRINUSE if anyone has this one, even another such group.
    static Result<PortGroup> open(const GidEntry& address, std::uint16_t port);

    [[nodiscard]] const GidEntry& address() const { return address_; }
    [[nodiscard]] std::uint16_t port() const { return port_; }

    // Gets the packets for the broker's block, and for every block that is not assigned.
    ReceiveSocket& own_socket() { return own_; }

    // Steers the block's packets to an empty socket, and gives a descriptor of it for the owner.
    Result<Fd> assign(Block block);
    // Does nothing if the block is not assigned.
    void release(Block block);

private:
    struct Member {
        Fd socket;
        Block block = broker_block;  // which stands for none
    };

    PortGroup(const GidEntry& address, std::uint16_t port, Fd own);
    Result<Member*> spare_member();
    Status steer();

    GidEntry address_;
    std::uint16_t port_;
    ReceiveSocket own_;            // the group's first socket
    std::vector<Member> members_;  // the others, in the order in which they joined
};

}  // namespace urxe::udp
