// The driver that libibverbs knows: it claims the devices, and opens and closes their contexts.
#pragma once

#include "verbs_provider/abi/structures.h"

namespace urxe::provider {

extern const abi::Driver driver;

// Registers the driver where libibverbs will not load it: after clearenv, seteuid or chroot, or in
// a second copy of libibverbs.
void offer_driver();

inline bool is_urxe(const ibv_device* device) {
    return device != nullptr && static_cast<const abi::Device*>(device)->driver == &driver;
}

inline bool is_urxe(const ibv_context* context) {
    return context != nullptr && is_urxe(context->device);
}

}  // namespace urxe::provider
