// The real files that the shim shows in place of /sys/class.
#pragma once

#include "base/error.h"
#include "tools/broker/sysfs_files.h"

namespace urxe::broker {

class SysfsTree {
public:
    explicit SysfsTree(std::string root) : root_(std::move(root)) {}
    SysfsTree(const SysfsTree&) = delete;
    SysfsTree& operator=(const SysfsTree&) = delete;
    // Empties the root.
    ~SysfsTree();

    // Touches only what differs, so the device's own directory keeps its mtime, by which libibverbs
    // knows a device again. A file is replaced atomically, but a counter is written in place, for
    // those who keep it open.
    Status show(const SysfsFiles& files);

private:
    Status write(const std::string& name, const SysfsNode& node);

    std::string root_;
    SysfsFiles shown_;
};

}  // namespace urxe::broker
