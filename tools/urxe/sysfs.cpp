// `urxe sysfs`: prints a folder that stands in for /sys, for tools that cannot be preloaded.
#include "net/os/files.h"
#include "tools/urxe/commands.h"
#include "tools/urxe/inspect/device.h"

#include <unistd.h>

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

namespace urxe::cli {
namespace {

// Keeps a link that exists already.
Status add_link(const std::string& link, const std::string& target) {
    if (::symlink(target.c_str(), link.c_str()) != 0 && errno != EEXIST) {
        return fail_errno("cannot make the link " + link);
    }
    return {};
}

Status link_entries(const std::string& folder, const std::string& source) {
    for (const std::string& name : list_directory(source)) {
        URXE_TRY(add_link(fmt::format("{}/{}", folder, name), fmt::format("{}/{}", source, name)));
    }
    return {};
}

// The folder lies among the first device's files, and is removed with them. Several devices get new
// numbers, since each host of a cluster calls its own urxe0.
Result<std::string> make_root(const std::vector<RunningDevice>& devices) {
    std::string others;
    for (const RunningDevice& device : std::span(devices).subspan(1)) {
        others += device.report.options.instance + ' ';
    }
    std::string root =
        fmt::format("{}/sys{}", devices.front().report.info.sysfs_root,
                    others.empty() ? "" : fmt::format("-{:x}", std::hash<std::string>{}(others)));
    const std::string folder = root + "/class/infiniband";
    URXE_TRY(make_directories(folder, 0755));
    for (std::size_t i = 0; i < devices.size(); ++i) {
        const broker::DeviceInfo& info = devices[i].report.info;
        const std::string name = others.empty() ? info.name : fmt::format("urxe{}", i);
        URXE_TRY(add_link(fmt::format("{}/{}", folder, name),
                          fmt::format("{}/infiniband/{}", info.sysfs_root, info.name)));
    }
    // The kernel's own devices. With the "/./", the shim does not answer in their place.
    URXE_TRY(link_entries(folder, "/sys/class/./infiniband"));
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
