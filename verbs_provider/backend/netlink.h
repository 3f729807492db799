// Answers what libibverbs, librdmacm and the rdma tool ask RDMA netlink. So they find the devices
// with no file, and beside those of the kernel.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace urxe::provider {

struct NetlinkAnswer {
    std::vector<std::byte> messages;  // none if urxe has nothing to say
    bool is_whole = false;            // if not, the kernel's answer follows
};

// `bytes` have at least a header.
NetlinkAnswer answer_netlink(std::span<const std::byte> bytes, bool kernel_has_rdma);

}  // namespace urxe::provider
