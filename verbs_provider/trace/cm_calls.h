// The commands that librdmacm writes to its event channel, as the calls that make them.
#pragma once

#include "net/control/cm/abi.h"
#include "verbs_provider/trace/call.h"

namespace urxe::provider::trace {

// The response is read only after a success.
Call describe_cm_call(int channel, const cm::Command& command, bool has_succeeded);

}  // namespace urxe::provider::trace
