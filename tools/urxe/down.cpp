// `urxe down`: removes the device under its programs.
#include "tools/urxe/commands.h"
#include "tools/urxe/inspect/device.h"
#include "tools/urxe/inspect/json.h"

namespace urxe::cli {
namespace {

// If no device is running, that is not an error.
Result<int> remove_devices(const Scope& scope, bool json) {
    Result<Instances> instances = scope.instances();
    URXE_TRY(instances);
    bool has_removed = false;
    for (const std::string& instance : *instances) {
        Status removed =
            broker::Control::connect(instance).and_then(&broker::Control::remove_device);
        if (!removed && removed.error().code != ESRCH) {
            return Failure(std::move(removed.error()));
        }
        has_removed |= removed.has_value();
    }
    if (json) {
        print_fact_json("removed", has_removed);
    } else if (!has_removed) {
        fmt::print("no device is running\n");
    }
    return 0;
}

}  // namespace

void add_down(Command urxe) {
    auto json = std::make_shared<bool>();
    auto scope = std::make_shared<Scope>();
    scope->add_to(urxe.add("down", "Remove the device, also under running programs")
                      .flag("--json", *json, "Print JSON")
                      .action([scope, json] { return remove_devices(*scope, *json); }));
}

}  // namespace urxe::cli
