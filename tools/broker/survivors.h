// How a broker learns that its device has outlived an earlier one.
#pragma once

#include "net/control/device_files.h"

namespace urxe::broker {

// Binds the name that goes with the broker's listening socket. None while others still hold it.
Fd claim_marker(const Fd& listener);

// Opens the files of this user's devices of that instance through /proc, which also works while
// their holders are stopped. It misses those in other PID namespaces.
std::vector<DeviceFiles> borrow_device_files(const std::string& instance);

bool is_same_file(const Fd& one, const Fd& other);
// Whether a broker of this user made them.
bool are_ours(const DeviceFiles& files);

}  // namespace urxe::broker
