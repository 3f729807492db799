#include "tools/broker/sysfs_files.h"

#include "net/os/files.h"

#include <net/if.h>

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
    return Folder(files, "infiniband") / info.name;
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

    const Folder device = device_folder(files, info);
    device.file("node_type", "1: CA")
        .file("node_guid", guid_text(info.guid))
        .file("sys_image_guid", guid_text(info.guid))
        .file("node_desc", "urxe")
        .file("fw_ver", "0.0.0")
        .file("parent", interface);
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
        (port_folder(files, info) / "hw_counters").file(row.name, total(row.counter));
    }
    // The specification's port counters count data in words of four bytes.
    (port_folder(files, info) / "counters")
        .file("port_xmit_data", total(Counter::sent_bytes) / 4)
        .file("port_rcv_data", total(Counter::rcvd_bytes) / 4)
        .file("port_xmit_packets", total(Counter::sent_pkts))
        .file("port_rcv_packets", total(Counter::rcvd_pkts))
        .file("port_xmit_discards", total(Counter::send_err))
        .file("port_rcv_errors", total(Counter::drop_malformed) + total(Counter::drop_icrc))
        .file("port_rcv_constraint_errors", total(Counter::drop_bad_pkey))
        .file("link_downed", total(Counter::link_downed));
    return files;
}

}  // namespace urxe::broker
