// Reaching a broker: connecting, starting one if there is none, and greeting it.
#pragma once

#include "net/control/channel.h"

namespace urxe::broker {

enum class IfAbsent : std::uint8_t {
    start,
    give_up,  // with ESRCH
};

struct Greeted {
    std::unique_ptr<Channel> channel;
    Reply answer;
};

// Tries again when it races with a broker that is leaving, or with another client that starts one.
Result<Greeted> dial(Role role, const DeviceOptions& options, IfAbsent if_absent = IfAbsent::start);

}  // namespace urxe::broker
