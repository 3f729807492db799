// The devices that this process sees, before and apart from opening them.
#pragma once

#include "net/control/device_info.h"
#include "net/control/options.h"

#include <vector>

namespace urxe::provider {

struct ListedDevice {
    Options options;
    broker::DeviceInfo info;
};

// Brings the devices up if need be, and keeps them alive. After a removal it gives a fresh one. If
// one cannot come up, a line on stderr says why.
std::vector<ListedDevice> list_devices();

// Makes the spare descriptors of net/control/identity.h. Says nothing if it fails: the program may
// never want a device.
void make_spares();

}  // namespace urxe::provider
