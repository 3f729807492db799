// Puts the tap on the links of a process. While it has nothing to do, it costs a call and a test.
#pragma once

#include "net/link.h"
#include "net/tap/tapped_path.h"

#include <map>

namespace urxe {

class TappedLinks {
public:
    explicit TappedLinks(Tap& tap) : tap_(tap) {}

    // The same path gets the same wrapping for as long as someone holds that.
    std::shared_ptr<Path> wrap(std::shared_ptr<Path> inner);
    bool poll(Link& link, Receiver& receiver);

    // These hand delayed packets to their links, which must then be flushed.
    void release_due() {
        if (!waiting_.empty()) [[unlikely]] {
            release(tap_.now());
        }
    }
    void release_all() { release(never); }
    // When `release_due` next has work.
    [[nodiscard]] Time deadline() const;

    // The links are about to close.
    void discard() { waiting_.clear(); }

private:
    URXE_APART void release(Time now);

    Tap& tap_;
    std::map<const Path*, std::weak_ptr<TappedPath>> paths_;  // by the path that each wraps
    TappedPath::List waiting_;
};

}  // namespace urxe
