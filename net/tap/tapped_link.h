// Any link, with a tap on it. While the tap has nothing to do, it costs a call and a test.
#pragma once

#include "net/link.h"
#include "net/tap/tapped_path.h"

#include <map>

namespace urxe {

class TappedLink final : public Link {
public:
    // Both must outlive this link.
    TappedLink(Link& inner, Tap& tap) : inner_(inner), tap_(tap) {}

    Result<std::shared_ptr<Path>> path_to(const Route& route, Qpn destination) override;
    bool poll(Receiver& receiver) override;
    void look_everywhere() override { inner_.look_everywhere(); }
    // Also sends the delayed packets that are due.
    void flush() override;
    bool prepare_to_sleep(std::vector<pollfd>& descriptors) override;

    // When `flush` next has a delayed packet to send.
    [[nodiscard]] Time deadline() const;
    // Sends the delayed packets now, because the process is ending.
    void flush_delayed();

private:
    void release(Time now);

    Link& inner_;
    Tap& tap_;
    std::map<const Path*, std::weak_ptr<TappedPath>> paths_;  // by the path that each wraps
    TappedPath::List waiting_;
};

}  // namespace urxe
