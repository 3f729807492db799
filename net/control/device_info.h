// What stays the same for as long as a device lives.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace urxe::broker {

inline constexpr std::string_view device_name = "urxe0";

struct DeviceInfo {
    std::uint64_t guid = 0;
    std::string sysfs_root;      // stands in for /sys/class
    std::uint16_t udp_port = 0;  // 0 if the device has no UDP socket
    std::string verbs_node;      // "uverbs191", unless a real device has that name
};

}  // namespace urxe::broker
