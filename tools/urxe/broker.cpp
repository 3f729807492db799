// `urxe broker`: runs the broker in the foreground, where it logs to stderr.
#include "net/control/spawn.h"
#include "tools/urxe/commands.h"
#include "tools/urxe/launch/process.h"

namespace urxe::cli {

void add_broker(Command urxe) {
    urxe.add("broker", "Serve the device until it is idle").hidden().action([] {
        return broker::find_program().map(
            [](const std::string& path) { return exec_program({path}); });
    });
}

}  // namespace urxe::cli
