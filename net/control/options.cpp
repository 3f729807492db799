#include "net/control/options.h"

#include "base/words.h"
#include "net/os/log.h"
#include "net/profile/choice.h"

#include <algorithm>
#include <array>

namespace urxe {

Result<bool> parse_switch(std::string_view value) {
    constexpr auto on = std::to_array<std::string_view>({"1", "true", "yes", "on"});
    constexpr auto off = std::to_array<std::string_view>({"0", "false", "no", "off"});
    const std::string word = lower_case(value);
    const bool is_on = std::ranges::count(on, word) != 0;
    if (!is_on && std::ranges::count(off, word) == 0) {
        return fail(EINVAL, "'{}' is neither true nor false", value);
    }
    return is_on;
}

std::optional<LinkChoice> parse_link(std::string_view value) {
    const std::string word = lower_case(value);
    if (word == "auto") {
        return LinkChoice::automatic;
    }
    return word == "udp" ? std::optional(LinkChoice::udp) : std::nullopt;
}

Result<Options> Options::from_environment() {
    Options options;
    options.device.instance = read_variable("URXE_INSTANCE");
    options.device.netdev = read_variable("URXE_NETDEV");
    if (const std::string link = read_variable("URXE_LINK"); !link.empty()) {
        const std::optional<LinkChoice> choice = parse_link(link);
        if (!choice) {
            return fail(EINVAL, "URXE_LINK is '{}'; set it to auto or udp", link);
        }
        options.device.link = *choice;
    }
    ProfileChoice profile;
    auto loaded =
        profile.add(read_variable("URXE_PROFILE")).and_then([&] { return profile.load(); });
    if (!loaded) {
        return fail(EINVAL, "URXE_PROFILE: {}", loaded.error().reason);
    }
    options.device.profile = std::move(loaded->profile);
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
