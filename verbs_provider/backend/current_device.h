// The device that this process sees in sysfs, before and apart from opening it.
#pragma once

#include "net/control/device_info.h"

#include <optional>

namespace urxe::provider {

// Brings the device up if need be, and keeps it alive. After a removal it gives a fresh one. If
// there can be none, a line on stderr says why.
std::optional<broker::DeviceInfo> current_device();

}  // namespace urxe::provider
