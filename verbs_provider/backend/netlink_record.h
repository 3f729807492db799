// The device as RDMA netlink would list it.
#pragma once

#include "net/control/device_info.h"

#include <cstddef>
#include <vector>

namespace urxe::provider {

// The attributes that libibverbs requires in an answer to RDMA_NLDEV_CMD_GET.
std::vector<std::byte> netlink_attributes(const broker::DeviceInfo& device);

}  // namespace urxe::provider
