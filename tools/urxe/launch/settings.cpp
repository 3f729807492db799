#include "tools/urxe/launch/settings.h"

#include "base/words.h"
#include "net/os/log.h"
#include "net/tap/fault_spec.h"

#include <net/if.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cstdio>

namespace urxe::cli {
namespace {

Status set_switch(bool& target, std::string_view value) {
    return parse_switch(value).map([&](bool is_on) { target = is_on; });
}

Status set_link(Settings& settings, std::string_view value) {
    const std::optional<LinkChoice> link = parse_link(value);
    if (!link) {
        return fail(EINVAL, "'{}' is not a link; use auto or udp", value);
    }
    settings.options.device.link = *link;
    return {};
}

Status set_private(Settings& settings, std::string_view value) {
    return set_switch(settings.is_private, value);
}

void append_item(std::string& list, const std::string& item) {
    list += (list.empty() ? "" : " ") + item;
}

Status add_netdevs(Settings& settings, std::string_view value) {
    for (const std::string& name : split_list(value)) {
        if (name.size() >= IF_NAMESIZE || name.find('/') != std::string::npos) {
            return fail(EINVAL, "'{}' cannot be the name of an interface; see `ip link`", name);
        }
        append_item(settings.options.device.netdev, name);
    }
    URXE_TRY(settings.options.for_each_device());
    return {};
}

Status add_addresses(Settings& settings, std::string_view value) {
    // Most likely a shell variable that is not set, which must not pass for the user's own device.
    if (split_list(value).empty()) {
        return fail(EINVAL, "it is empty; give an IP address, such as 127.0.0.2");
    }
    for (const std::string& address : split_list(value)) {
        append_item(settings.options.device.address, address);
    }
    URXE_TRY(settings.options.for_each_device());
    return {};
}

Status set_cgroup(Settings& settings, std::string_view value) {
    auto path = value.empty() ? std::string() : normalise_group_path(value);
    URXE_TRY(path);
    settings.options.cgroup = *path;
    return {};
}

Status add_limits(Settings& settings, std::string_view value) {
    return Limits::parse(value).map([&](const Limits& limits) { settings.limits.update(limits); });
}

Status set_fault(Settings& settings, std::string_view value) {
    URXE_TRY(FaultSpec::parse(value));
    settings.options.fault = value;
    return {};
}

Status add_profile(Settings& settings, std::string_view value) {
    return settings.profile.add(value);
}

Status set_pcap(Settings& settings, std::string_view value) {
    settings.options.pcap = value;
    return {};
}

Status set_file_size(std::optional<std::uint64_t>& target, std::string_view value) {
    constexpr std::uint64_t least = 1024;
    target = parse_size(value);
    if (target.value_or(0) < least) {
        return fail(EINVAL, "'{}' is not a size of 1K or more; write 512K, 100M, 2G or max", value);
    }
    return {};
}

Status set_pcap_size(Settings& settings, std::string_view value) {
    return set_file_size(settings.pcap_bounds.most_bytes, value);
}

Status set_pcap_headers(Settings& settings, std::string_view value) {
    return set_switch(settings.pcap_bounds.headers_only, value);
}

Status set_trace(Settings& settings, std::string_view value) {
    settings.trace = value;
    return {};
}

Status set_trace_size(Settings& settings, std::string_view value) {
    return set_file_size(settings.trace_size, value);
}

Status set_suppress(Settings& settings, std::string_view value) {
    settings.suppress = value;
    return {};
}

Status set_check(Settings& settings, std::string_view value) {
    return set_switch(settings.options.check, value);
}

Status set_log(Settings& settings, std::string_view value) {
    if (!log::parse_level(value)) {
        return fail(EINVAL, "'{}' is not a level; use off, error, warn, info or debug", value);
    }
    settings.log = lower_case(value);
    return {};
}

using enum Setting::Form;

constexpr std::array setting_table = {
    Setting{"link", value, "auto|udp",
            "Between the device's own processes: shared memory (auto) or UDP", set_link},
    Setting{"private", flag, "", "Use a device of its own, not the user's shared one", set_private},
    Setting{"netdev", devices, "IF",
            "Reach other hosts through this interface; repeat for more devices", add_netdevs},
    Setting{"address", devices, "IP",
            "Be the host with this local address; repeat for more devices", add_addresses},
    Setting{"cgroup", value, "PATH", "Charge this group, not the real cgroup's", set_cgroup},
    Setting{"limit", list, "KEY=AMOUNT", "Cap what the command may hold: qp=4, mr_mem=1M",
            add_limits},
    Setting{"profile", list, "FILE|NAME",
            "Have a NIC's limits: saved `ibv_devinfo -v`, connectx, e810, qedr, rxe, or max_sge=4",
            add_profile},
    Setting{"fault", value, "SPEC",
            "Damage packets: loss=1%,reorder=1%,delay=200us,rate=1Gbit,peer=IP,seed=7", set_fault},
    Setting{"pcap", value, "FILE", "Capture the packets of all of the command's processes",
            set_pcap},
    Setting{"pcap-size", value, "SIZE", "End the capture at this size, such as 100M",
            set_pcap_size},
    Setting{"pcap-headers", flag, "", "Capture headers only, without payload", set_pcap_headers},
    Setting{"trace", value, "FILE",
            "Record each call, completion and event; for Perfetto if FILE ends in .json",
            set_trace},
    Setting{"trace-size", value, "SIZE", "End the trace at this size (default 1G)", set_trace_size},
    Setting{"check", flag, "", "Report leaks and misuse, and fail if there are any", set_check},
    Setting{"suppress", value, "FILE", "Silence the findings of --check that FILE names",
            set_suppress},
    Setting{"log", value, "LEVEL", "off, error, warn (the default), info or debug", set_log},
};

}  // namespace

std::string Setting::variable() const {
    std::string upper = fmt::format("URXE_{}", name);
    std::ranges::transform(upper, upper.begin(), ::toupper);
    std::ranges::replace(upper, '-', '_');
    return upper;
}

std::span<const Setting> all_settings() {
    return setting_table;
}

Status load_profile(Settings& settings) {
    return settings.profile.load().map([&](const LoadedProfile& loaded) {
        settings.options.device.profile = loaded.profile;
        if (settings.log != "off" && settings.log != "error") {
            for (const std::string& note : loaded.notes) {
                fmt::print(stderr, "urxe: {}\n", note);
            }
        }
    });
}

}  // namespace urxe::cli
