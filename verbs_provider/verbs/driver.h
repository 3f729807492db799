// The driver that libibverbs knows: it claims the device, and opens and closes its contexts.
#pragma once

#include "verbs_provider/abi/structures.h"

namespace urxe::provider {

extern const abi::Driver driver;

inline bool is_urxe(const ibv_device* device) {
    return device != nullptr && static_cast<const abi::Device*>(device)->driver == &driver;
}

inline bool is_urxe(const ibv_context* context) {
    return context != nullptr && is_urxe(context->device);
}

}  // namespace urxe::provider
