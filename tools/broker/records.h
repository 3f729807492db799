// The journal's records of a device and its processes.
#pragma once

#include "net/control/protocol.h"
#include "tools/broker/block_table.h"
#include "tools/broker/creation_faults.h"

namespace urxe::broker::record {

struct Settings {
    DeviceOptions options;
    DeviceInfo info;
    Port port;
    bool is_held_down = false;
    Partitions partitions;
    std::uint64_t counters = 0;  // where in the journal
    std::uint64_t segment = 0;   // its inode
};

struct Faults {
    FaultSpec packets;
    CreationFaults creations;
};

// By its ClientId. The number that was last given out is under key 0.
struct Process {
    std::uint64_t page = 0;
};

// By `share_key`.
struct Share {
    std::string path;
    std::uint64_t tally = 0;
};

inline std::uint64_t share_key(ClientId process, ShareId share) {
    return static_cast<std::uint64_t>(process) << 32 | static_cast<std::uint32_t>(share);
}

// By its number.
struct BlockOwner {
    BlockTable::Owner owner;
    std::uint32_t place = 0;  // among the process's blocks
};

}  // namespace urxe::broker::record
