// What a client tells the broker about its own surroundings.
#pragma once

#include "base/error.h"

#include <string>
#include <string_view>

namespace urxe::broker {

// Under XDG_STATE_HOME, else ~/.local/state, else /var/tmp for a user without a home of their own.
std::string saved_limits_file();

// `chosen`, normalised. If that is empty, this process's real cgroup.
Result<std::string> group_path_or_own(const std::string& chosen);

// Keeps the real cgroup for a time when there may be no /proc.
void remember_own_group();

// The path in the text of /proc/PID/cgroup: that of version 1's rdma controller if it is mounted,
// else that of version 2, else the root.
std::string parse_cgroup_file(std::string_view text);

}  // namespace urxe::broker
