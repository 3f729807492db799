// The broker process: `urxe broker`.
#pragma once

#include "tools/broker/service.h"

namespace urxe::broker {

// Serves the device that URXE_INSTANCE names until it is idle, and returns the exit status. Clients
// start this on demand. Started by hand, it stays in the foreground and logs to stderr.
int serve(const ServiceFactory& make_service);

}  // namespace urxe::broker
