// Address resolution: from the IP addresses that a program names to the GIDs that carry them.
#pragma once

#include "tools/broker/cm/adapter.h"

namespace urxe::cm {

// The GID for a local address. Those that the adapter carries have one too.
Result<Gid> carrier_of(const Adapter& adapter, const SocketAddress& address);

struct Resolution {
    SocketAddress source;  // neither is a wildcard
    SocketAddress destination;
    Route path;
};

Result<Resolution> resolve(const Adapter& adapter, SocketAddress source, SocketAddress destination);

// The interface of one of the port's GIDs, as the scope of a link-local address.
std::uint32_t interface_of(const Port& port, const Gid& gid);

}  // namespace urxe::cm
