// An rdma_cm command on its way to the connection manager in the broker, and what comes back.
#pragma once

#include "net/tap/fault_spec.h"

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

namespace urxe::cm {

// An event channel. The process chooses the number.
enum class ChannelId : std::uint64_t {};

struct Request {
    ChannelId channel{};
    ChannelId former_channel{};     // what the descriptor in a MIGRATE_ID stands for
    std::uint32_t option = 0;       // what the pointer in a SET_OPTION points to
    std::uint32_t free_handle = 0;  // for the ID or the membership that the command may make
    bool fails_if_events = false;   // a DESTROY_ID gets EBUSY while the ID has unread events
    std::vector<std::byte> command;
    bool unbinds = false;  // a BIND_IP undoes the last bind instead
    FaultSpec faults;      // the process's own, for its CM packets
};

struct Reply {
    std::uint32_t owner = 0;  // the ID that an event counts for
    std::vector<std::byte> response;
    std::string remark;  // for the program's log, if there is something to explain
};

// The event signal that a program has for a channel. The broker keeps it raised exactly while the
// channel has events.
struct ChannelSignal {
    std::atomic<int> descriptor = -1;  // any of the program's, while it has one
    std::atomic<unsigned> ids = 0;     // if there are any, the device's removal is an event
};

}  // namespace urxe::cm
