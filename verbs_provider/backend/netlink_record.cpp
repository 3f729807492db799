#include "verbs_provider/backend/netlink_record.h"

#include <infiniband/verbs.h>
#include <linux/netlink.h>
#include <rdma/rdma_netlink.h>

#include <cstdint>
#include <functional>
#include <span>
#include <string>

namespace urxe::provider {
namespace {

void append(std::vector<std::byte>& record, std::uint16_t type, std::span<const std::byte> value) {
    const nlattr header = {static_cast<std::uint16_t>(sizeof header + value.size()), type};
    const auto header_bytes = std::as_bytes(std::span(&header, 1));
    record.insert(record.end(), header_bytes.begin(), header_bytes.end());
    record.insert(record.end(), value.begin(), value.end());
    record.resize(NLA_ALIGN(record.size()));
}

template <class Number>
void append_number(std::vector<std::byte>& record, std::uint16_t type, Number value) {
    append(record, type, std::as_bytes(std::span(&value, 1)));
}

// libibverbs tells a fresh device from a removed one by its index. The kernel counts from 0.
std::uint32_t device_index(const broker::DeviceInfo& device) {
    constexpr std::uint32_t first = 1U << 30;
    return first + static_cast<std::uint32_t>(std::hash<std::string>()(device.sysfs_root) % first);
}

}  // namespace

std::vector<std::byte> netlink_attributes(const broker::DeviceInfo& device) {
    const std::string name(broker::device_name);
    std::vector<std::byte> record;
    append_number(record, RDMA_NLDEV_ATTR_DEV_INDEX, device_index(device));
    append(record, RDMA_NLDEV_ATTR_DEV_NAME,
           std::as_bytes(std::span(name.c_str(), name.size() + 1)));
    append_number<std::uint32_t>(record, RDMA_NLDEV_ATTR_PORT_INDEX, 1);  // the number of ports
    append_number(record, RDMA_NLDEV_ATTR_NODE_GUID, device.guid);
    append_number<std::uint8_t>(record, RDMA_NLDEV_ATTR_DEV_NODE_TYPE, IBV_NODE_CA);
    return record;
}

}  // namespace urxe::provider
