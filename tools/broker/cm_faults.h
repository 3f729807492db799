// Injects faults into the connection manager's packets, which the broker sends for its processes.
#pragma once

#include "net/control/events.h"
#include "net/tap/tap.h"
#include "tools/broker/event_loop.h"

#include <functional>
#include <map>
#include <memory>

namespace urxe::broker {

class CmFaults {
public:
    using Send = std::function<void(const Route&, const Burst&)>;

    // `send` gets what the faults let pass. `after_delay` follows those that it gets from a timer.
    CmFaults(EventLoop& loop, const Port& port, Counters& counters, Send send,
             Callback after_delay);

    // Each sender has its own dice, so that a seed means the same in every run.
    void send(ClientId sender, const FaultSpec& faults, const Route& route, const Burst& packet);
    // What it has delayed leaves now.
    void forget(ClientId sender);
    void forget_all();

private:
    void release_due();

    const Port& port_;
    Counters& counters_;
    std::shared_ptr<Path> outlet_;
    std::map<ClientId, Tap> taps_;
    Timer next_release_;
};

}  // namespace urxe::broker
