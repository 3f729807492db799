// A connection to the service that runs inside the broker: the connection manager.
#pragma once

#include "base/error.h"
#include "net/control/options.h"
#include "net/os/fd.h"

namespace urxe::broker {

// Starts the device if need be. The result is a blocking, close-on-exec SOCK_SEQPACKET socket, on
// which all further messages are the service's own. It keeps the device alive.
Result<Fd> connect_to_service(const DeviceOptions& options);

}  // namespace urxe::broker
