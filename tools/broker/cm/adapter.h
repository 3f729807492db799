// What the connection manager needs of the world around it.
#pragma once

#include "net/control/cm/socket_address.h"
#include "rxe/port.h"
#include "rxe/wire/route.h"

namespace urxe::cm {

class Adapter {
public:
    Adapter() = default;
    Adapter(const Adapter&) = delete;
    Adapter& operator=(const Adapter&) = delete;
    virtual ~Adapter() = default;

    [[nodiscard]] virtual Time now() const = 0;
    [[nodiscard]] virtual std::uint64_t guid() const = 0;
    [[nodiscard]] virtual const Port& port() const = 0;
    [[nodiscard]] virtual bool reaches_network() const = 0;
    // Whether an address that has no GID still means this host. One of the GIDs carries it then.
    [[nodiscard]] virtual bool carries(const Gid& ip) const { return ip.is_loopback(); }
    [[nodiscard]] virtual bool is_partitioned(const Route& /*route*/) const { return false; }

    // The source address that the routing table gives packets for another host.
    [[nodiscard]] virtual Result<Gid> source_towards(const SocketAddress& destination) const = 0;

    // Sends a MAD to QP1, which may be this device's own. It must not arrive within this call.
    virtual void send(const Route& route, Bytes mad) = 0;
};

}  // namespace urxe::cm
