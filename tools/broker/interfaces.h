// The host's network interfaces, as far as they make the device's port.
#pragma once

#include "net/control/options.h"
#include "net/os/fd.h"
#include "rxe/port.h"
#include "tools/broker/event_loop.h"

#include <optional>

namespace urxe::broker {

// What the port should be now.
struct Attachment {
    bool present = true;  // false if there is no such interface
    bool up = true;
    std::uint32_t ifindex = 0;
    std::uint32_t roce_mtu = 4096;
    std::vector<GidEntry> addresses;  // all usable, in the order in which a new table lists them
    // The host's addresses that have no GID. The connection manager carries them over loopback.
    std::vector<Gid> carried;
};

// The interface that the device belongs to: --netdev, that of --address, or else the loopback.
std::string interface_name(const DeviceOptions& options);

Result<Attachment> survey_interfaces(const DeviceOptions& options);

// The table that lists exactly `addresses`, in which those that stay keep their indices.
// Entries 0 and 1 are never empty, and entry 1 gives way to an IPv4 address.
std::vector<GidEntry> updated_gid_table(std::vector<GidEntry> table,
                                        const std::vector<GidEntry>& addresses);

// Calls back when an interface or an address may have changed; never where rtnetlink is forbidden.
class InterfaceWatch {
public:
    InterfaceWatch(EventLoop& loop, Callback callback);

private:
    Fd socket_;
    std::optional<Watch> watch_;
};

}  // namespace urxe::broker
