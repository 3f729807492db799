// What the kernel would show of the device under /sys/class.
#pragma once

#include "net/control/reports.h"

#include <map>

namespace urxe::broker {

struct SysfsNode {
    enum class Type : std::uint8_t { file, counter, link };
    Type type = Type::file;
    std::string text;  // the content, or the target

    bool operator==(const SysfsNode&) const = default;
};

// By path below the root. Directories are implied.
using SysfsFiles = std::map<std::string, SysfsNode>;

// A name for the verbs node that no real device of the host has.
std::string choose_verbs_node(const std::string& device_name);

// What never changes.
SysfsFiles device_files(const DeviceInfo& info, const std::string& interface);
// Only the used entries of the GID table.
SysfsFiles port_files(const DeviceInfo& info, const Port& port);
SysfsFiles counter_files(const DeviceInfo& info, const CounterTotals& totals);

}  // namespace urxe::broker
