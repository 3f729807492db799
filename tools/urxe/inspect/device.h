// Finds the running device, for the commands that look at it.
#pragma once

#include "net/control/control.h"

#include <optional>

namespace urxe::cli {

// Names a private device; empty for the user's shared one.
std::string chosen_instance();

struct RunningDevice {
    broker::Control control;
    broker::DeviceReport report;
};

// Nothing if none is running. It starts none.
Result<std::optional<RunningDevice>> find_device(const std::string& instance = chosen_instance());

// If none is running, a report of zeros.
Result<broker::DeviceReport> read_device();

}  // namespace urxe::cli
