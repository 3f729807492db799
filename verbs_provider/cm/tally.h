// Which IDs this process has, and how many events each was given. librdmacm waits for exactly that
// many acknowledgements in a destroy, which must work even when the broker is gone.
#pragma once

#include "net/control/cm/abi.h"
#include "net/control/cm/protocol.h"

#include <map>
#include <optional>

namespace urxe::provider {

class Tally {
public:
    // Notes what a command that succeeded has done, and answers it if its answer is a count.
    void record(const cm::Request& request, const cm::Command& command, cm::Reply& reply);
    void forget(cm::ChannelId channel);

    // Once the device is gone, each ID is told so, once.
    std::optional<cm::EventRecord> take_removal(cm::ChannelId channel);
    [[nodiscard]] bool has_removal(cm::ChannelId channel);

private:
    using Key = std::pair<cm::ChannelId, std::uint32_t>;
    struct Entry {
        std::uint64_t uid = 0;  // none until a connection request is accepted
        std::uint32_t events = 0;
        bool told_of_removal = false;
    };
    struct Membership {
        std::uint32_t id = 0;
        std::uint32_t events = 0;
    };
    using Entries = std::map<Key, Entry>;

    void record_event(cm::ChannelId channel, const cm::Reply& reply);
    Entries::iterator erase(Entries::iterator entry);
    Entries::iterator first_untold(cm::ChannelId channel);

    Entries ids_;
    std::map<std::uint32_t, Membership> memberships_;
};

}  // namespace urxe::provider
