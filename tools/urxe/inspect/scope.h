// Which devices a command looks at or acts on. Each is known by its instance, which is the name of
// its broker: empty for the user's shared device.
#pragma once

#include "net/control/options.h"
#include "tools/urxe/command.h"

#include <optional>
#include <string>
#include <vector>

namespace urxe::cli {

using Instances = std::vector<std::string>;

// The device's instance without its "@address": what URXE_INSTANCE holds for its commands.
std::string common_instance_of(const DeviceOptions& device);

// The devices of the enclosing `urxe run` or `urxe cluster`, or else the user's shared one. Never
// empty.
Instances own_instances();

// `own_instances`, and the devices that their peers may be on: the cluster's other hosts, or
// outside a cluster all of this user's. If URXE_INSTANCE is set, only those that share it.
Instances nearby_instances();

// Of `nearby_instances`, the running one that other hosts reach at this address.
std::optional<std::string> instance_with(const Gid& address);

// A command's option --address, which picks one of its devices.
class Scope {
public:
    // Adds --address. This object must outlive the command's parsing.
    void add_to(Command command);

    [[nodiscard]] Result<std::optional<Gid>> address() const;
    // The one with that address, or else `own_instances`. They need not be running.
    [[nodiscard]] Result<Instances> instances() const;

private:
    std::optional<std::string> address_;
};

}  // namespace urxe::cli
