// `urxe cgroup`: sets, shows and removes the limits of groups.
#include "tools/urxe/commands.h"
#include "tools/urxe/inspect/device.h"
#include "tools/urxe/inspect/json.h"
#include "tools/urxe/launch/flags.h"

#include <cstdio>

namespace urxe::cli {
namespace {

struct CgroupArguments {
    std::string path;
    std::optional<std::string> optional_path;
    std::vector<std::string> limits;
    bool json = false;
};

// A running device already has the groups of its configuration file. If none is running, this adds
// those that `urxe run` would read.
Result<broker::Control> open_ledger() {
    Result<broker::Control> control = broker::Control::connect_or_start(chosen_instance());
    URXE_TRY(control);
    if (!control->device()) {
        Result<Settings> settings = Flags().resolve();
        URXE_TRY(settings);
        for (const auto& [path, limits] : settings->groups) {
            URXE_TRY(control->configure_group(path, limits));
        }
    }
    return control;
}

void print_group(const GroupReport& group) {
    constexpr std::string_view row_format = "  {:<12}{:>12}{:>12}{:>12}{:>10}\n";
    fmt::print("{}\n", group.path);
    fmt::print(row_format, "key", "max", "current", "peak", "refused");
    for (std::size_t key = 0; key < limit_keys.size(); ++key) {
        const KeyReport& row = group.keys[key];
        fmt::print(row_format, limit_keys[key], format_amount(key, row.max),
                   format_amount(key, row.current), format_amount(key, row.peak), row.refused);
    }
}

Result<int> show(broker::Control& control, const std::optional<std::string>& path, bool json) {
    Result<std::vector<GroupReport>> groups = control.groups(path);
    URXE_TRY(groups);
    if (json) {
        path ? print_group_json(groups->at(0)) : print_groups_json(*groups);
    } else if (groups->empty()) {
        fmt::print("there are no groups; `urxe cgroup set PATH KEY=VALUE` makes one\n");
    } else {
        std::ranges::for_each(*groups, print_group);
    }
    return 0;
}

Result<int> show_groups(const CgroupArguments& arguments) {
    Result<broker::Control> control = open_ledger();
    URXE_TRY(control);
    return show(*control, arguments.optional_path, arguments.json);
}

Result<int> set_limits(const CgroupArguments& arguments) {
    // A path that reads as limits, or as the device's name, means that the path was left out.
    if (const Result<Limits> stray = Limits::parse(arguments.path);
        stray && (!stray->empty() || arguments.path == default_device_name)) {
        return fail(EINVAL, "the group's path must come before '{}', as in /ci/job qp=4",
                    arguments.path);
    }
    std::string line;
    for (const std::string& word : arguments.limits) {
        line += word + ' ';
    }
    Result<Limits> changes = Limits::parse(line);
    URXE_TRY(changes);
    const std::string instance = chosen_instance();
    if (!instance.empty() && !broker::Control::connect(instance)) {
        return fail(ESRCH, "the private device '{}' is not running, and its limits are not saved",
                    instance);
    }
    Result<broker::Control> control = open_ledger();
    URXE_TRY(control);
    URXE_TRY(control->set_limits(arguments.path, *changes));
    return arguments.json ? show(*control, arguments.path, true) : 0;
}

Result<int> remove_group(const CgroupArguments& arguments) {
    Result<broker::Control> control = open_ledger();
    URXE_TRY(control);
    URXE_TRY(control->remove_group(arguments.path));
    if (const Result<Settings> settings = Flags().resolve();
        settings && settings->groups.contains(normalise_group_path(arguments.path).value_or(""))) {
        fmt::print(stderr, "urxe: {} has this group too, so the next `urxe run` brings it back\n",
                   settings->file);
    }
    if (arguments.json) {
        print_fact_json("removed", true);
    }
    return 0;
}

}  // namespace

void add_cgroup(Command urxe) {
    auto arguments = std::make_shared<CgroupArguments>();
    Command cgroup = urxe.add("cgroup", "Limit what groups of processes may create");
    cgroup.add("set", "Make a group, or change its limits; omitted keys stay")
        .required("PATH", arguments->path, "The group, as a cgroup path")
        .list("LIMIT KEY=VALUE", arguments->limits, "Such as qp=4 mr_mem=64M hca_object=max")
        .flag("--json", arguments->json, "Print the group as JSON")
        .action([arguments] { return set_limits(*arguments); });
    cgroup.add("show", "Show max, current, peak and refusals for each key")
        .option("PATH", arguments->optional_path, "One group; without it, all")
        .flag("--json", arguments->json, "Print JSON")
        .action([arguments] { return show_groups(*arguments); });
    cgroup.add("remove", "Remove a group; its processes go on counting in the groups above")
        .required("PATH", arguments->path, "The group")
        .flag("--json", arguments->json, "Print JSON")
        .action([arguments] { return remove_group(*arguments); });
}

}  // namespace urxe::cli
