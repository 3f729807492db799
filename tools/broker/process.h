// What the broker keeps of one process that uses the device.
#pragma once

#include "net/control/process_page.h"
#include "net/control/protocol.h"
#include "tools/broker/groups.h"
#include "tools/broker/mailbox.h"

#include <set>

namespace urxe::broker {

// The reply to the last request that had a serial.
struct LastReply {
    std::uint64_t serial = 0;
    std::vector<std::byte> bytes;
};

struct Process {
    ClientId id{};
    std::int32_t pid = 0;
    Journal::Page page;
    std::unique_ptr<Mailbox> events;
    // The process's end of `events`, until it comes for it. An earlier broker's process is absent
    // until then.
    Fd unclaimed_events;
    std::map<ShareId, std::unique_ptr<Share>> shares;
    LastReply last_reply;
    std::vector<Block> blocks;
    std::set<Gid> groups;

    [[nodiscard]] const ProcessPage& counts() const { return page.mapping.as<ProcessPage>(); }
    void tell(Event event) const { events->send(encode(std::move(event))); }
};

}  // namespace urxe::broker
