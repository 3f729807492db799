// How a process wants its device. `urxe run` passes these on as URXE_* variables.
#pragma once

#include "pool/error.h"

#include <cstdint>
#include <string>

namespace urxe {

enum class LinkChoice : std::uint8_t {
    automatic,  // shared memory between the device's own processes
    udp,        // UDP there too
};

// All processes of one device must agree on these.
struct DeviceOptions {
    std::string instance;  // URXE_INSTANCE: names a private device; empty for the user's shared one
    LinkChoice link = LinkChoice::automatic;  // URXE_LINK
    std::string netdev;                       // URXE_NETDEV

    bool operator==(const DeviceOptions&) const = default;
};

struct Options {
    DeviceOptions device;
    std::string cgroup;  // URXE_CGROUP: the group to charge, in place of the real cgroup's
    std::string fault;   // URXE_FAULT
    std::string pcap;    // URXE_PCAP
    bool check = false;  // URXE_CHECK

    static Result<Options> from_environment();
};

}  // namespace urxe
