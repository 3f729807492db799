// Finds the running device, for the commands that look at it.
#pragma once

#include "net/control/control.h"
#include "tools/urxe/inspect/scope.h"

#include <optional>
#include <vector>

namespace urxe::cli {

// For a command that takes one device: the first of `own_instances`.
std::string chosen_instance();

struct RunningDevice {
    broker::Control control;
    broker::DeviceReport report;
};

// Nothing if it is not running. This does not start it.
Result<std::optional<RunningDevice>> find_device(const std::string& instance = chosen_instance());
// The devices of the scope that are running.
Result<std::vector<RunningDevice>> find_devices(const Scope& scope);

// If none is running, a report of zeros.
Result<broker::DeviceReport> read_device();

}  // namespace urxe::cli
