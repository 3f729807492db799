#include "tools/broker/sysfs_files.h"

#include "net/os/files.h"

#include <net/if.h>
#include <unistd.h>

#include <algorithm>
#include <array>

namespace urxe::broker {
namespace {

// The verbs and CM nodes are stood in for by /dev/null.
constexpr std::string_view null_device = "1:3";

// Adds the files of one directory.
class Folder {
public:
    Folder(SysfsFiles& files, std::string path) : files_(files), path_(std::move(path)) {}

    Folder operator/(std::string_view name) const { return {files_, path_of(name)}; }

    template <class T>
    const Folder& file(std::string_view name, const T& value) const {
        files_[path_of(name)] = {SysfsNode::Type::file, fmt::format("{}\n", value)};
        return *this;
    }

    const Folder& counter(std::string_view name, std::uint64_t value) const {
        files_[path_of(name)] = {SysfsNode::Type::counter, fmt::format("{}\n", value)};
        return *this;
    }

    void link(std::string_view name, std::string target) const {
        files_[path_of(name)] = {SysfsNode::Type::link, std::move(target)};
    }

private:
    [[nodiscard]] std::string path_of(std::string_view name) const {
        return fmt::format("{}/{}", path_, name);
    }

    SysfsFiles& files_;
    std::string path_;
};

Folder device_folder(SysfsFiles& files, const DeviceInfo& info) {
    return Folder(files, "devices") / info.name;
}

Folder port_folder(SysfsFiles& files, const DeviceInfo& info) {
    return device_folder(files, info) / "ports" / std::to_string(port_number);
}

std::string guid_text(std::uint64_t guid) {
    return fmt::format("{:04x}:{:04x}:{:04x}:{:04x}", guid >> 48, guid >> 32 & 0xffff,
                       guid >> 16 & 0xffff, guid & 0xffff);
}

std::string gid_text(const Gid& gid) {
    std::string text;
    for (std::size_t i = 0; i < gid.raw.size(); i += 2) {
        text += fmt::format("{}{:02x}{:02x}", i == 0 ? "" : ":", gid.raw[i], gid.raw[i + 1]);
    }
    return text;
}

void add_verbs_node(const Folder& parent, const DeviceInfo& info) {
    (parent / info.verbs_node)
        .file("abi_version", 1)
        .file("dev", null_device)
        .file("ibdev", info.name);
}

// As the kernel writes a set of processors: words of 32 bits, the highest first.
std::string processor_mask(long count) {
    std::string mask = fmt::format("{:x}", (std::uint64_t{1} << ((count - 1) % 32 + 1)) - 1);
    for (long word = 0; word < (count - 1) / 32; ++word) {
        mask += ",ffffffff";
    }
    return mask;
}

// What a PCI function has. The device is as near to one processor as to any other, and its IDs are
// no vendor's.
void add_bus_files(const Folder& folder) {
    const long processors = std::max(1L, sysconf(_SC_NPROCESSORS_CONF));
    folder.file("numa_node", -1)
        .file("local_cpus", processor_mask(processors))
        .file("local_cpulist", processors == 1 ? "0" : fmt::format("0-{}", processors - 1))
        .file("vendor", "0xffff")
        .file("device", "0x0000")
        .file("subsystem_vendor", "0xffff")
        .file("subsystem_device", "0x0000")
        .file("revision", "0x00")
        .file("class", "0x020000")
        .file("uevent", "DRIVER=urxe");
}

// Tools expect each of the specification's port counters, though urxe has no such events.
constexpr std::array idle_counters = {"VL15_dropped",
                                      "excessive_buffer_overrun_errors",
                                      "link_error_recovery",
                                      "local_link_integrity_errors",
                                      "port_rcv_remote_physical_errors",
                                      "port_rcv_switch_relay_errors",
                                      "port_xmit_constraint_errors",
                                      "port_xmit_wait",
                                      "symbol_error"};

}  // namespace

std::string choose_verbs_node(const std::string& device_name) {
    // The last of the kernel's 192 minor numbers is the least likely to be taken later. The number
    // in a device's name keeps it apart from the others of one process.
    const std::size_t digits = device_name.find_last_not_of("0123456789") + 1;
    const unsigned long number = std::strtoul(device_name.c_str() + digits, nullptr, 10);
    const std::vector<std::string> taken = list_directory("/sys/class/infiniband_verbs");
    for (unsigned long minor = 191 + (1000 * number);; ++minor) {
        if (std::string name = fmt::format("uverbs{}", minor);
            std::ranges::count(taken, name) == 0) {
            return name;
        }
    }
}

SysfsFiles device_files(const DeviceInfo& info, const std::string& interface) {
    SysfsFiles files;
    Folder(files, "unused").file("gid", gid_text(Gid{}));  // shown for each empty entry of a table
    Folder(files, "misc/rdma_cm").file("abi_version", 4).file("dev", null_device);
    add_verbs_node(Folder(files, "infiniband_verbs").file("abi_version", 6), info);

    Folder(files, "nodes").link(info.verbs_node, "/dev/null");
    Folder(files, "nodes").link("rdma_cm", "/dev/null");

    // A link, as in sysfs. So `find /sys` does not go in, and need not come back by "..".
    Folder(files, "infiniband")
        .link(info.name, fmt::format("{}/devices/{}", info.sysfs_root, info.name));
    const Folder device = device_folder(files, info);
    device.file("node_type", "1: CA")
        .file("node_guid", guid_text(info.guid))
        .file("sys_image_guid", guid_text(info.guid))
        .file("node_desc", "urxe")
        .file("fw_ver", "0.0.0")
        .file("board_id", "urxe")
        .file("hca_type", "urxe")
        .file("hw_rev", "0")
        .file("uevent", "NAME=" + info.name)
        .file("parent", interface);
    add_bus_files(device / "device");
    add_verbs_node(device / "device/infiniband_verbs", info);
    (device / "device/net").link(interface, "/sys/class/net/" + interface);

    port_folder(files, info)
        .file("link_layer", "Ethernet")
        .file("rate", "100 Gb/sec (4X EDR)")
        .file("cap_mask", "0x00010000")
        .file("lid", "0x0")
        .file("lid_mask_count", 0)
        .file("sm_lid", "0x0")
        .file("sm_sl", 0)
        .file("pkeys/0", fmt::format("{:#06x}", default_pkey))
        .file("hw_counters/lifespan", 1000);
    for (const char* name : idle_counters) {
        (port_folder(files, info) / "counters").file(name, 0);
    }
    return files;
}

SysfsFiles port_files(const DeviceInfo& info, const Port& port) {
    SysfsFiles files;
    const Folder folder = port_folder(files, info);
    folder.file("state", port.active ? "4: ACTIVE" : "1: DOWN")
        .file("phys_state", port.active ? "5: LinkUp" : "3: Disabled");
    for (std::size_t index = 0; index < port.gids.size(); ++index) {
        const GidEntry& entry = port.gids[index];
        if (entry.gid.is_zero()) {
            continue;
        }
        const std::string name = std::to_string(index);
        std::array<char, IF_NAMESIZE> interface{};
        if_indextoname(entry.ifindex, interface.data());
        (folder / "gids").file(name, gid_text(entry.gid));
        (folder / "gid_attrs/types").file(name, "RoCE v2");
        (folder / "gid_attrs/ndevs").file(name, interface.data());
    }
    return files;
}

SysfsFiles counter_files(const DeviceInfo& info, const CounterTotals& totals) {
    SysfsFiles files;
    const auto total = [&](Counter counter) { return totals[static_cast<std::size_t>(counter)]; };
    for (const CounterInfo& row : counter_table) {
        (port_folder(files, info) / "hw_counters").counter(row.name, total(row.counter));
    }
    // The specification's port counters count data in words of four bytes.
    (port_folder(files, info) / "counters")
        .counter("port_xmit_data", total(Counter::sent_bytes) / 4)
        .counter("port_rcv_data", total(Counter::rcvd_bytes) / 4)
        .counter("port_xmit_packets", total(Counter::sent_pkts))
        .counter("port_rcv_packets", total(Counter::rcvd_pkts))
        .counter("port_xmit_discards", total(Counter::send_err))
        .counter("port_rcv_errors", total(Counter::drop_malformed) + total(Counter::drop_icrc))
        .counter("port_rcv_constraint_errors", total(Counter::drop_bad_pkey))
        .counter("link_downed", total(Counter::link_downed));
    return files;
}

}  // namespace urxe::broker
