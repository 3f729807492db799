#include "verbs_provider/backend/netlink.h"

#include "net/control/control.h"
#include "verbs_provider/backend/devices.h"
#include "verbs_provider/backend/netlink_resources.h"

#include <infiniband/verbs.h>
#include <net/if.h>
#include <rdma/rdma_netlink.h>
#include <rdma/rdma_user_cm.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <string>

namespace urxe::provider {
namespace {

NetlinkAnswer whole_answer(const NetlinkRequest& request, const Result<NetlinkMessages>& messages) {
    NetlinkAnswer answer = {encode_messages(request, messages.value_or(NetlinkMessages())), true};
    const std::vector<std::byte> ending =
        encode_ending(request, messages ? 0 : messages.error().code);
    answer.messages.insert(answer.messages.end(), ending.begin(), ending.end());
    return answer;
}

// How each message about a device starts.
NetlinkAttributes name_device(const ListedDevice& device) {
    return NetlinkAttributes()
        .add(RDMA_NLDEV_ATTR_DEV_INDEX, device.info.index)
        .add(RDMA_NLDEV_ATTR_DEV_NAME, device.info.name);
}

NetlinkAttributes name_port(const ListedDevice& device) {
    return name_device(device).add(RDMA_NLDEV_ATTR_PORT_INDEX, std::uint32_t{port_number});
}

NetlinkAttributes describe_device(const ListedDevice& device) {
    const Profile& profile = device.options.device.profile;
    return name_port(device)  // here the last port's number is the number of ports
        .add(RDMA_NLDEV_ATTR_CAP_FLAGS,
             profile[Cap::device_cap_flags] | profile[Cap::device_cap_flags_ex])
        .add(RDMA_NLDEV_ATTR_FW_VERSION, "0.0.0")
        .add(RDMA_NLDEV_ATTR_NODE_GUID, device.info.guid)
        .add(RDMA_NLDEV_ATTR_SYS_IMAGE_GUID, device.info.guid)
        .add(RDMA_NLDEV_ATTR_DEV_NODE_TYPE, std::uint8_t{IBV_NODE_CA})
        .add(RDMA_NLDEV_ATTR_DEV_PROTOCOL, "roce");
}

NetlinkAttributes describe_port(const ListedDevice& device, const Port& port) {
    constexpr std::uint8_t physically_disabled = 3;
    constexpr std::uint8_t physically_up = 5;
    NetlinkAttributes message = name_port(device);
    message
        .add(RDMA_NLDEV_ATTR_PORT_STATE,
             static_cast<std::uint8_t>(port.active ? IBV_PORT_ACTIVE : IBV_PORT_DOWN))
        .add(RDMA_NLDEV_ATTR_PORT_PHYS_STATE, port.active ? physically_up : physically_disabled);

    const std::string& netdev = device.options.device.netdev;
    const std::uint32_t of_first_gid = port.gids.empty() ? 0 : port.gids.front().ifindex;
    const std::uint32_t ifindex = netdev.empty() ? of_first_gid : ::if_nametoindex(netdev.c_str());
    if (std::array<char, IF_NAMESIZE> name{}; ::if_indextoname(ifindex, name.data()) != nullptr) {
        message.add(RDMA_NLDEV_ATTR_NDEV_INDEX, ifindex)
            .add(RDMA_NLDEV_ATTR_NDEV_NAME, name.data());
    }
    return message;
}

NetlinkAttributes describe_counters(const ListedDevice& device,
                                    const broker::CounterTotals& totals) {
    NetlinkAttributes table;
    for (std::size_t i = 0; i < totals.size(); ++i) {
        table.add(
            RDMA_NLDEV_ATTR_STAT_HWCOUNTER_ENTRY,
            NetlinkAttributes()
                .add(RDMA_NLDEV_ATTR_STAT_HWCOUNTER_ENTRY_NAME, std::string(counter_table[i].name))
                .add(RDMA_NLDEV_ATTR_STAT_HWCOUNTER_ENTRY_VALUE, totals[i]));
    }
    return name_port(device).add(RDMA_NLDEV_ATTR_STAT_HWCOUNTERS, table);
}

NetlinkAttributes describe_node(const std::string& name, std::uint64_t abi) {
    constexpr std::uint64_t null_device = 0x103;  // 1:3, which urxe's nodes look like
    return NetlinkAttributes()
        .add(RDMA_NLDEV_ATTR_CHARDEV, null_device)
        .add(RDMA_NLDEV_ATTR_CHARDEV_ABI, abi)
        .add(RDMA_NLDEV_ATTR_CHARDEV_NAME, name);
}

Result<broker::DeviceReport> report_on(const ListedDevice& device) {
    return broker::Control::connect(device.options.device.instance)
        .and_then(&broker::Control::device);
}

// No counter is optional, or can be bound to a QP or an MR.
Result<NetlinkMessages> answer_statistics(const NetlinkRequest& request,
                                          const ListedDevice& device) {
    constexpr std::uint32_t no_binding = 0;
    if (request.is_dump()) {
        return NetlinkMessages();
    }
    if (request.number(RDMA_NLDEV_ATTR_STAT_RES)) {
        return NetlinkMessages{name_port(device).add(RDMA_NLDEV_ATTR_STAT_MODE, no_binding)};
    }
    return report_on(device).map([&](const broker::DeviceReport& report) {
        return NetlinkMessages{describe_counters(device, report.counters)};
    });
}

Result<NetlinkMessages> answer_for(const NetlinkRequest& request, const ListedDevice& device) {
    if (request.number(RDMA_NLDEV_ATTR_PORT_INDEX).value_or(port_number) != port_number) {
        return fail(EINVAL, "the only port is port {}", port_number);
    }
    switch (request.command()) {
        case RDMA_NLDEV_CMD_GET: return NetlinkMessages{describe_device(device)};
        case RDMA_NLDEV_CMD_GET_CHARDEV:
            if (request.text(RDMA_NLDEV_ATTR_CHARDEV_TYPE) != "uverbs") {
                return fail(ENOENT, "the device has only a verbs node");
            }
            return NetlinkMessages{describe_node(device.info.verbs_node, 1)};
        case RDMA_NLDEV_CMD_PORT_GET:
            return report_on(device).map([&](const broker::DeviceReport& report) {
                return NetlinkMessages{describe_port(device, report.port)};
            });
        case RDMA_NLDEV_CMD_STAT_GET:
        case RDMA_NLDEV_CMD_STAT_GET_STATUS: return answer_statistics(request, device);
        default:
            return describe_resources(request, device.options.device.instance, name_device(device));
    }
}

// The kernel's own follow.
NetlinkAnswer describe_devices(const NetlinkRequest& request, bool kernel_has_rdma) {
    NetlinkMessages messages;
    for (const ListedDevice& device : list_devices()) {
        messages.push_back(describe_device(device));
    }
    return kernel_has_rdma || messages.empty() ? NetlinkAnswer{encode_messages(request, messages)}
                                               : whole_answer(request, messages);
}

// urxe reaches a region through the parent's own mapping, so a child may have copies of its pages.
// Told otherwise, libibverbs would take every page with a part of a region away from the child.
NetlinkAttributes describe_system() {
    return NetlinkAttributes().add(RDMA_NLDEV_SYS_ATTR_COPY_ON_FORK, std::uint8_t{1});
}

}  // namespace

NetlinkAnswer answer_netlink(Bytes bytes, bool kernel_has_rdma) {
    const NetlinkRequest request(bytes);
    if (request.command() == RDMA_NLDEV_CMD_GET && request.is_dump()) {
        return describe_devices(request, kernel_has_rdma);
    }
    // A kernel with RDMA support answers this itself, for its own devices' sake.
    if (request.command() == RDMA_NLDEV_CMD_SYS_GET) {
        return kernel_has_rdma ? NetlinkAnswer()
                               : whole_answer(request, NetlinkMessages{describe_system()});
    }
    for (const ListedDevice& device : list_devices()) {
        // There is one rdma_cm node for all devices. urxe's passes the kernel's share on.
        if (request.text(RDMA_NLDEV_ATTR_CHARDEV_TYPE) == "rdma_cm") {
            return whole_answer(
                request, NetlinkMessages{describe_node("rdma_cm", RDMA_USER_CM_ABI_VERSION)});
        }
        if (request.number(RDMA_NLDEV_ATTR_DEV_INDEX) == device.info.index) {
            return whole_answer(request, answer_for(request, device));
        }
    }
    return {};
}

}  // namespace urxe::provider
