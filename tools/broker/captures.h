// The capture files of the device's processes, to which the broker adds the packets that only it
// sees: those of the connection manager, multicast, and whatever else other devices send to a QP
// number that no process has, such as that of a shared XRC target.
#pragma once

#include "net/control/events.h"
#include "net/tap/capture.h"

#include <sys/types.h>

#include <map>
#include <set>

namespace urxe::broker {

class Captures {
public:
    // A process has one file at most. A file that several have gets each packet once.
    Status add(ClientId process, Fd file);
    void remove(ClientId process);

    void record(const Route& route, const Burst& burst);
    // Only in the files in which its sender does not record it.
    void record_received(const Route& route, const Burst& burst);

private:
    struct Shared {
        Capture capture;
        std::set<ClientId> processes;
    };

    std::map<std::pair<dev_t, ino_t>, Shared> files_;
};

}  // namespace urxe::broker
