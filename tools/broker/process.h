// What the broker keeps of one process that uses the device.
#pragma once

#include "net/control/process_page.h"
#include "net/control/protocol.h"
#include "net/os/mapping.h"
#include "tools/broker/mailbox.h"

#include <set>

namespace urxe::broker {

struct Process {
    ClientId id{};
    std::int32_t pid = 0;
    Mapping page;
    std::unique_ptr<Mailbox> events;
    std::vector<Block> blocks;
    std::set<Gid> groups;

    [[nodiscard]] const ProcessPage& counts() const { return page.as<ProcessPage>(); }
    void tell(Event event) const { events->send(encode(std::move(event))); }
};

}  // namespace urxe::broker
