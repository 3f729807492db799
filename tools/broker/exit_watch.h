// Tells when a client's process has died. Its socket cannot, since a forked child may hold it open.
#pragma once

#include "net/os/fd.h"
#include "tools/broker/event_loop.h"

#include <optional>

namespace urxe::broker {

class ExitWatch {
public:
    // Calls back once for the process that connected `socket`; never on a kernel without pidfd.
    ExitWatch(EventLoop& loop, int socket, Callback callback);

private:
    Fd process_;
    std::optional<Watch> watch_;
};

}  // namespace urxe::broker
