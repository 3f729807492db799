#include "tools/urxe/inspect/device.h"

#include "net/control/options.h"

namespace urxe::cli {

std::string chosen_instance() {
    return read_variable("URXE_INSTANCE");
}

Result<std::optional<RunningDevice>> find_device(const std::string& instance) {
    Result<broker::Control> control = broker::Control::connect(instance);
    Result<broker::DeviceReport> report = control.and_then(&broker::Control::device);
    if (!report && report.error().code == ESRCH) {
        return std::nullopt;
    }
    URXE_TRY(report);
    return RunningDevice{std::move(*control), std::move(*report)};
}

Result<broker::DeviceReport> read_device() {
    return find_device().map([](const std::optional<RunningDevice>& device) {
        return device ? device->report : broker::DeviceReport{};
    });
}

}  // namespace urxe::cli
