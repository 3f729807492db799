#include "tools/urxe/inspect/scope.h"

#include "base/words.h"
#include "net/control/address.h"
#include "net/control/identity.h"
#include "tools/urxe/inspect/device.h"
#include "tools/urxe/launch/environment.h"

#include <algorithm>

namespace urxe::cli {
namespace {

std::string common_instance() {
    return read_variable("URXE_INSTANCE");
}

Instances cluster_instances() {
    Instances instances;
    for (const std::string& host : split_list(read_variable(hosts_variable))) {
        instances.push_back(instance_on(common_instance(), host));
    }
    return instances;
}

// The address in an instance's name, if it has one.
std::optional<Gid> address_in(const std::string& instance) {
    return Gid::parse(instance.substr(instance.rfind('@') + 1));
}

}  // namespace

std::string common_instance_of(const DeviceOptions& device) {
    const std::string place = instance_on("", device.netdev + device.address);
    const std::string& instance = device.instance;
    return instance.substr(0, instance.size() - (instance.ends_with(place) ? place.size() : 0));
}

Instances own_instances() {
    if (Instances hosts = cluster_instances();
        !hosts.empty() && !read_variable(whole_cluster_variable).empty()) {
        return hosts;
    }
    const Options lists{.device = {.instance = common_instance(),
                                   .netdev = read_variable("URXE_NETDEV"),
                                   .address = read_variable("URXE_ADDRESS")}};
    Instances instances;
    for (const Options& options : lists.for_each_device().value_or(std::vector{lists})) {
        instances.push_back(options.device.instance);
    }
    return instances;
}

Instances nearby_instances() {
    Instances others = cluster_instances();
    if (others.empty()) {
        const uid_t user = broker::Identity::current().owner;
        const std::string common = common_instance();
        for (const auto& [owner, instance] : broker::running_brokers()) {
            if (owner == user &&
                (common.empty() || instance.starts_with(instance_on(common, "")))) {
                others.push_back(instance);
            }
        }
    }
    Instances instances = own_instances();
    for (std::string& other : others) {
        if (std::ranges::count(instances, other) == 0) {
            instances.push_back(std::move(other));
        }
    }
    return instances;
}

std::optional<std::string> instance_with(const Gid& address) {
    Instances candidates = nearby_instances();
    candidates.insert(candidates.begin(), instance_on(common_instance(), address.to_string()));
    for (const std::string& instance : candidates) {
        if (address_in(instance).value_or(address) != address) {
            continue;
        }
        const auto device = find_device(instance).value_or(std::nullopt);
        if (device && device->report.options.reaches_network() &&
            device->report.port.index_of(address)) {
            return instance;
        }
    }
    return std::nullopt;
}

void Scope::add_to(Command command) {
    command.option("--address IP", address_, "Pick the device with this address");
}

Result<std::optional<Gid>> Scope::address() const {
    if (!address_) {
        return std::nullopt;
    }
    Result<Gid> parsed = parse_host_address(*address_);
    if (!parsed) {
        return fail(EINVAL, "--address: {}", parsed.error().reason);
    }
    return *parsed;
}

Result<Instances> Scope::instances() const {
    return address().map([](const std::optional<Gid>& chosen) {
        if (!chosen) {
            return own_instances();
        }
        return Instances{
            instance_with(*chosen).value_or(instance_on(common_instance(), chosen->to_string()))};
    });
}

}  // namespace urxe::cli
