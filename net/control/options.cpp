#include "net/control/options.h"

#include "net/os/log.h"

#include <algorithm>
#include <array>
#include <cstdlib>

namespace urxe {

std::string read_variable(const std::string& name) {
    const char* value = std::getenv(name.c_str());
    return value != nullptr ? value : "";
}

Result<bool> parse_switch(std::string_view value) {
    constexpr auto on = std::to_array<std::string_view>({"1", "true", "yes", "on"});
    constexpr auto off = std::to_array<std::string_view>({"0", "false", "no", "off"});
    const bool is_on = std::ranges::count(on, value) != 0;
    if (!is_on && std::ranges::count(off, value) == 0) {
        return fail(EINVAL, "'{}' is neither true nor false", value);
    }
    return is_on;
}

Result<Options> Options::from_environment() {
    Options options;
    options.device.instance = read_variable("URXE_INSTANCE");
    options.device.netdev = read_variable("URXE_NETDEV");
    if (const std::string link = read_variable("URXE_LINK"); link == "udp") {
        options.device.link = LinkChoice::udp;
    } else if (!link.empty() && link != "auto") {
        return fail(EINVAL, "URXE_LINK is '{}'; set it to auto or udp", link);
    }
    options.cgroup = read_variable("URXE_CGROUP");
    options.fault = read_variable("URXE_FAULT");
    options.pcap = read_variable("URXE_PCAP");
    if (const std::string check = read_variable("URXE_CHECK"); !check.empty()) {
        const Result<bool> is_on = parse_switch(check);
        if (!is_on) {
            log::warn("URXE_CHECK is ignored: {}", is_on.error().reason);
        }
        options.check = is_on.value_or(false);
    }
    return options;
}

}  // namespace urxe
