// A way for bursts to leave and enter this process, as the engine drives it.
#pragma once

#include "base/error.h"
#include "rxe/path.h"

#include <poll.h>

#include <memory>
#include <vector>

namespace urxe {

// Every call is made under the engine's lock. None blocks, but `path_to` may wait for the broker.
// A link outlives its paths.
class Link {
public:
    Link() = default;
    Link(const Link&) = delete;
    Link& operator=(const Link&) = delete;
    virtual ~Link() = default;

    // The same peer gives the same path for as long as someone holds it.
    virtual Result<std::shared_ptr<Path>> path_to(const Route& route, Qpn destination) = 0;

    // Delivers a bounded amount of what has arrived, and says whether there was any. The receiver
    // may send on this link's paths meanwhile.
    virtual bool poll(Receiver& receiver) = 0;

    // To save time, `poll` looks at quiet sources only in turn. This has the next one miss none.
    virtual void look_everywhere() = 0;

    // Sends what the paths have gathered.
    virtual void flush() = 0;

    // Adds the descriptors that become ready when there is input, or room after a shortage.
    // Returns false if there is work already, so that the engine must not sleep.
    virtual bool prepare_to_sleep(std::vector<pollfd>& descriptors) = 0;
};

}  // namespace urxe
