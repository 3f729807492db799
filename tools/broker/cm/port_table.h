// Who holds which port, in each of the device's port spaces. The rules are those of TCP.
#pragma once

#include "net/control/cm/socket_address.h"
#include "rxe/cm/ip_service.h"

#include <map>

namespace urxe::cm {

class Id;

// An ID's claim on a port. The table looks at it for as long as it is bound.
struct Binding {
    Id* owner = nullptr;
    std::uint16_t space = 0;
    SocketAddress address;
    bool reuse = false;        // RDMA_OPTION_ID_REUSEADDR
    bool family_only = false;  // RDMA_OPTION_ID_AFONLY: "::" leaves IPv4 to others
    bool listening = false;
    Time may_listen_until;  // until then a request waits for it, and is not refused
};

class PortTable {
public:
    // `seed` picks the first ephemeral port.
    explicit PortTable(std::uint32_t seed) : next_ephemeral_(seed) {}

    // Port 0 is replaced by a free one.
    Status bind(Binding& binding);
    // A listener shares its address with no one, whatever `reuse` says.
    Status listen(Binding& binding);
    // For one that was bound under an earlier broker.
    void restore(const Binding& binding);
    // Does nothing if it is not bound.
    void unbind(const Binding& binding);

    [[nodiscard]] Id* listener(ServicePort service, const Gid& destination) const;
    [[nodiscard]] bool awaits_listener(ServicePort service, Time now) const;

private:
    Status check_free(const Binding& binding, bool may_share) const;
    Result<std::uint16_t> free_port(std::uint16_t space);

    std::multimap<ServicePort, const Binding*> bindings_;
    std::uint32_t next_ephemeral_;
};

}  // namespace urxe::cm
