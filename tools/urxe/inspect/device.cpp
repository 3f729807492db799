#include "tools/urxe/inspect/device.h"

namespace urxe::cli {

std::string chosen_instance() {
    return own_instances().front();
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

Result<std::vector<RunningDevice>> find_devices(const Scope& scope) {
    Result<Instances> instances = scope.instances();
    URXE_TRY(instances);
    std::vector<RunningDevice> devices;
    for (const std::string& instance : *instances) {
        Result<std::optional<RunningDevice>> found = find_device(instance);
        URXE_TRY(found);
        if (std::optional<RunningDevice>& device = *found) {
            devices.push_back(std::move(*device));
        }
    }
    return devices;
}

Result<broker::DeviceReport> read_device() {
    return find_device().map([](const std::optional<RunningDevice>& device) {
        return device ? device->report : broker::DeviceReport{};
    });
}

}  // namespace urxe::cli
