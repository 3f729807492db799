// Reaching a broker: connecting, starting one if there is none, and greeting it.
#pragma once

#include "net/control/broker_socket.h"

namespace urxe::broker {

enum class IfAbsent : std::uint8_t {
    start,
    give_up,  // with ESRCH
};

struct Greeted {
    std::unique_ptr<BrokerSocket> socket;
    Reply answer;
};

// Tries again when it races with a broker that is leaving, or with another client that starts one.
// A survivor of a broker brings its files, and gets EIDRM if the device has ended without it.
Result<Greeted> dial(Role role, const DeviceOptions& options, IfAbsent if_absent = IfAbsent::start,
                     const DeviceFiles* survivor = nullptr);

}  // namespace urxe::broker
