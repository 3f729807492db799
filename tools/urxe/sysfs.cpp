// `urxe sysfs`: prints a folder that stands in for /sys, for tools that cannot be preloaded.
#include "net/os/files.h"
#include "tools/urxe/commands.h"
#include "tools/urxe/inspect/device.h"

#include <unistd.h>

#include <memory>
#include <string>
#include <vector>

namespace urxe::cli {
namespace {

// What `folder` has already stays as it is.
Status link_entries(const std::string& folder, const std::string& source) {
    URXE_TRY(broker::make_directories(folder, 0755));
    for (const std::string& name : broker::list_directory(source)) {
        const std::string link = fmt::format("{}/{}", folder, name);
        if (::symlink(fmt::format("{}/{}", source, name).c_str(), link.c_str()) != 0 &&
            errno != EEXIST) {
            return fail_errno("cannot make the link " + link);
        }
    }
    return {};
}

// It lies among the first device's files, and goes with them.
Result<std::string> make_root(const std::vector<RunningDevice>& devices) {
    const std::string root = devices.front().report.info.sysfs_root + "/sys";
    for (const char* name : {"infiniband", "infiniband_verbs"}) {
        const std::string folder = fmt::format("{}/class/{}", root, name);
        for (const RunningDevice& device : devices) {
            URXE_TRY(
                link_entries(folder, fmt::format("{}/{}", device.report.info.sysfs_root, name)));
        }
        // The kernel's, in the spelling that the shim lets pass.
        URXE_TRY(link_entries(folder, fmt::format("/sys/class/./{}", name)));
    }
    URXE_TRY(link_entries(root + "/class", "/sys/class"));
    URXE_TRY(link_entries(root, "/sys"));
    return root;
}

Result<int> print_root(const Scope& scope) {
    Result<std::vector<RunningDevice>> devices = find_devices(scope);
    URXE_TRY(devices);
    if (devices->empty()) {
        return fail(ESRCH, "no device is running; run this, and the tool, under `urxe run`");
    }
    return make_root(*devices).map([](const std::string& root) {
        fmt::print("{}\n", root);
        return 0;
    });
}

}  // namespace

void add_sysfs(Command urxe) {
    auto scope = std::make_shared<Scope>();
    Command command = urxe.add(
        "sysfs", "Print a folder to use in place of /sys, as in node_exporter's --path.sysfs");
    scope->add_to(command);
    command.action([scope] { return print_root(*scope); });
}

}  // namespace urxe::cli
