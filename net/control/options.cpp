#include "net/control/options.h"

#include "base/words.h"
#include "net/os/log.h"
#include "net/profile/choice.h"

#include <algorithm>
#include <array>
#include <functional>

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

Result<Gid> parse_host_address(const std::string& text) {
    const std::optional<Gid> gid = Gid::parse(text);
    if (!gid) {
        return fail(EINVAL, "'{}' is not an IP address, such as 127.0.0.2", text);
    }
    constexpr auto for_all =
        std::to_array<std::string_view>({"::", "0.0.0.0", "127.255.255.255", "255.255.255.255"});
    if (gid->is_multicast() || std::ranges::count(for_all, gid->to_string()) != 0) {
        return fail(EINVAL, "{} is not the address of one host", text);
    }
    return *gid;
}

std::string instance_on(const std::string& instance, const std::string& place) {
    return fmt::format("{}@{}", instance, place);
}

Result<std::vector<Options>> Options::for_each_device() const {
    const std::string list = device.netdev + " " + device.address;
    const std::size_t list_hash = split_list(list).size() > 1 ? std::hash<std::string>{}(list) : 0;
    std::vector<Options> devices;
    const auto add = [&](const std::string& netdev, const std::string& address) -> Status {
        if (devices.size() == max_devices) {
            return fail(E2BIG, "a command can have {} devices at most", max_devices);
        }
        if (std::ranges::any_of(devices, [&](const Options& other) {
                return other.device.netdev == netdev && other.device.address == address;
            })) {
            return fail(EINVAL, "{}{} is given twice, and can have only one device", netdev,
                        address);
        }
        DeviceOptions& added = devices.emplace_back(*this).device;
        added.netdev = netdev;
        added.address = address;
        added.name = fmt::format("urxe{}", devices.size() - 1);
        added.device_list = list_hash;
        if (devices.size() > 1 || !address.empty()) {
            added.instance = instance_on(device.instance, netdev + address);
        }
        return {};
    };
    for (const std::string& netdev : split_list(device.netdev)) {
        URXE_TRY(add(netdev, ""));
    }
    for (const std::string& address : split_list(device.address)) {
        URXE_TRY(parse_host_address(address).and_then(
            [&](const Gid& gid) { return add("", gid.to_string()); }));
    }
    if (devices.empty()) {
        URXE_TRY(add("", ""));
    }
    return devices;
}

Result<std::vector<Options>> chosen_devices() {
    return Options::from_environment().and_then(&Options::for_each_device);
}

Result<Options> Options::from_environment() {
    Options options;
    options.device.instance = read_variable("URXE_INSTANCE");
    options.device.netdev = read_variable("URXE_NETDEV");
    options.device.address = read_variable("URXE_ADDRESS");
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
