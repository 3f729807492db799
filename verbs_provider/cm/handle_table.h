// The handles of this process's rdma_cm IDs and multicast memberships, and how many events each was
// given. librdmacm waits for exactly that many acknowledgements in a destroy, which must work even
// when the device is gone.
#pragma once

#include "net/control/cm/abi.h"
#include "net/control/cm/command.h"
#include "net/control/options.h"

#include <bitset>
#include <optional>
#include <vector>

namespace urxe::provider {

using DeviceSet = std::bitset<max_devices>;  // by their places in the process's list

// Handles are used again, since librdmacm has a table that grows with the highest.
class HandleTable {
public:
    struct Entry {
        cm::ChannelId channel{};          // none while the handle is free
        std::optional<std::uint32_t> id;  // of a membership
        std::uint64_t uid = 0;            // none until a connection request is accepted
        std::uint32_t events = 0;
        bool has_joined = false;
        DeviceSet devices;  // whose brokers have it; none once they have been removed
    };

    // The one that `record` would give out. After this call, that needs no memory.
    std::uint32_t free_handle();
    // Null unless the handle is in use on this channel.
    Entry* find(cm::ChannelId channel, std::uint32_t handle);

    // Notes what a command that succeeded on these devices has done. If its answer is a count of
    // events, returns it.
    std::optional<std::uint32_t> record(const cm::Request& request, const cm::Command& command,
                                        const cm::Reply& reply, DeviceSet devices);
    // Returns the IDs that are to hear of it: those that have no other device.
    std::vector<std::uint32_t> lose_device(cm::ChannelId channel, std::size_t device);
    void forget(cm::ChannelId channel);

private:
    void take(const Entry& entry);
    void record_event(cm::ChannelId channel, const cm::Reply& reply, DeviceSet devices);
    std::uint32_t release(std::uint32_t handle);

    std::vector<Entry> entries_;  // by handle
    std::vector<std::uint32_t> free_;
};

}  // namespace urxe::provider
