// `urxe down`: removes the device under its programs.
#include "tools/urxe/commands.h"
#include "tools/urxe/inspect/device.h"
#include "tools/urxe/inspect/json.h"

namespace urxe::cli {
namespace {

// If no device is running, that is not an error.
Result<int> remove_device(bool json) {
    Status removed =
        broker::Control::connect(chosen_instance()).and_then(&broker::Control::remove_device);
    if (!removed && removed.error().code != ESRCH) {
        return Failure(std::move(removed.error()));
    }
    if (json) {
        print_fact_json("removed", removed.has_value());
    } else if (!removed) {
        fmt::print("no device is running\n");
    }
    return 0;
}

}  // namespace

void add_down(Command urxe) {
    auto json = std::make_shared<bool>();
    urxe.add("down", "Remove the device, also under running programs")
        .flag("--json", *json, "Print JSON")
        .action([json] { return remove_device(*json); });
}

}  // namespace urxe::cli
