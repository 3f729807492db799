// What stays the same for as long as a device lives.
#pragma once

#include <cstdint>
#include <string>

namespace urxe::broker {

struct DeviceInfo {
    std::uint64_t guid = 0;
    std::string sysfs_root;      // stands in for /sys/class
    std::uint16_t udp_port = 0;  // 0 if the device has no UDP socket
    std::string verbs_node;      // "uverbs191", unless a real device has that name
    std::string name;
    std::uint32_t index = 0;  // by which libibverbs tells a fresh device from a removed one
};

}  // namespace urxe::broker
