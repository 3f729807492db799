// Answers what `rdma resource` asks about the objects of a device's processes.
#pragma once

#include "base/error.h"
#include "verbs_provider/backend/netlink_message.h"

#include <string>

namespace urxe::provider {

// Each message starts with `device`. EOPNOTSUPP if the request is not about resources.
Result<NetlinkMessages> describe_resources(const NetlinkRequest& request,
                                           const std::string& instance,
                                           const NetlinkAttributes& device);

}  // namespace urxe::provider
