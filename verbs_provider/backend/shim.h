// What the preloaded shim does for liburxe.so.
#pragma once

#include "verbs_provider/preload/backend.h"

namespace urxe::provider {

// Valid from the shim's first call into the library, before which there is no device.
const preload::Shim& shim();

}  // namespace urxe::provider
