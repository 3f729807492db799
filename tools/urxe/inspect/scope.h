// Which devices a command looks at or acts on. Each is known by its instance.
#pragma once

#include "net/control/options.h"
#include "tools/urxe/command.h"

#include <optional>
#include <string>
#include <vector>

namespace urxe::cli {

using Instances = std::vector<std::string>;

// The URXE_INSTANCE of a device's commands.
std::string common_instance_of(const DeviceOptions& device);

// Those of the enclosing `urxe run` or `urxe cluster`, or else the user's shared one. Never empty.
Instances own_instances();

// Those, and the other hosts: the cluster's, or outside a cluster all of this user's that have this
// URXE_INSTANCE, if that is set.
Instances nearby_instances();

// The running device among those that has this address towards other hosts.
std::optional<std::string> instance_with(const Gid& address);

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
