// Which device an rdma_cm ID belongs to, by the addresses that the program gives it.
#pragma once

#include "net/control/cm/abi.h"
#include "net/control/cm/socket_address.h"
#include "rxe/port.h"

#include <optional>
#include <span>

namespace urxe::provider {

struct Placement {
    cm::SocketAddress source;
    std::optional<cm::SocketAddress> destination;

    // Nothing for a command that neither binds nor resolves, or that is malformed.
    static std::optional<Placement> of(const cm::Command& command);

    // The index of the port that has the source or the destination, or else the source that the
    // routing table gives. Failing those, of an active one, whose address is most like the
    // destination.
    [[nodiscard]] std::size_t choose(std::span<const Port> ports) const;
};

}  // namespace urxe::provider
