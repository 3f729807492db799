// The connection manager, as a service of the broker.
#pragma once

#include "tools/broker/service.h"

namespace urxe::cm {

std::unique_ptr<broker::Service> make_service(broker::ServiceHost& host);

}  // namespace urxe::cm
