// What the command and the library agree on: how a process wants its device, which `urxe run`
// passes on as URXE_* variables, and the releases of rdma-core that it may use.
#pragma once

#include "base/error.h"
#include "net/os/environment.h"
#include "rxe/gid.h"
#include "rxe/profile.h"

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace urxe {

inline constexpr int oldest_rdma_core = 39;
inline constexpr int newest_rdma_core = 65;

inline constexpr std::string_view default_device_name = "urxe0";
inline constexpr std::size_t max_devices = 16;  // of one process

enum class LinkChoice : std::uint8_t {
    automatic,  // shared memory between the device's own processes
    udp,        // UDP there too
};

// All processes of one device must agree on these, but for `name` and `device_list`.
struct DeviceOptions {
    std::string instance;  // URXE_INSTANCE: names a private device; empty for the user's shared one
    LinkChoice link = LinkChoice::automatic;  // URXE_LINK
    std::string netdev;                       // URXE_NETDEV
    std::string name{default_device_name};
    Profile profile;                // URXE_PROFILE
    std::string address;            // URXE_ADDRESS
    std::uint64_t device_list = 0;  // a hash of the command's devices, if it has several

    // Whether the device has a way to other hosts.
    [[nodiscard]] bool reaches_network() const { return !netdev.empty() || !address.empty(); }

    bool operator==(const DeviceOptions&) const = default;
};

struct Options {
    DeviceOptions device;
    std::string cgroup;  // URXE_CGROUP: the group to charge, in place of the real cgroup's
    std::string fault;   // URXE_FAULT
    std::string pcap;    // URXE_PCAP
    bool check = false;  // URXE_CHECK

    static Result<Options> from_environment();

    // As a user gives them, `netdev` and `address` are lists. This has one entry for each of their
    // items, from urxe0 on with the interfaces first, and each with an instance of its own.
    [[nodiscard]] Result<std::vector<Options>> for_each_device() const;
};

// The same, of this process's variables.
Result<std::vector<Options>> chosen_devices();

// An address that a host can have.
Result<Gid> parse_host_address(const std::string& text);

// The instance of the device on an address or an interface, among those of a command's `instance`.
std::string instance_on(const std::string& instance, const std::string& place);

// 1, true, yes or on; 0, false, no or off.
Result<bool> parse_switch(std::string_view value);

// auto or udp.
std::optional<LinkChoice> parse_link(std::string_view value);

}  // namespace urxe
