#include "verbs_provider/backend/netlink_resources.h"

#include "net/control/control.h"

#include <rdma/rdma_netlink.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <map>
#include <optional>
#include <span>
#include <vector>

namespace urxe::provider {
namespace {

using broker::CmIdReport;
using broker::ObjectReport;
using broker::ProcessStatus;

struct Resource {
    std::uint32_t number = 0;  // by which a request can pick it
    NetlinkAttributes fields;
};
using Resources = std::vector<Resource>;

// The kernel numbers the types and states of QPs as the verbs do.
Resources list_qps(const ProcessStatus& status) {
    std::map<std::uint32_t, std::uint32_t> domains;
    for (const ObjectReport& object : status.snapshot.objects) {
        if (object.kind == Kind::qp && object.pd != 0) {
            domains[object.qp_number] = object.pd;
        }
    }
    Resources resources;
    for (const QpReport& qp : status.qps) {
        NetlinkAttributes& fields = resources.emplace_back(Resource{qp.number.value()}).fields;
        fields.add(RDMA_NLDEV_ATTR_PORT_INDEX, std::uint32_t{port_number})
            .add(RDMA_NLDEV_ATTR_RES_TYPE, qp.type)
            .add(RDMA_NLDEV_ATTR_RES_STATE, qp.state)
            .add(RDMA_NLDEV_ATTR_RES_SQ_PSN, qp.send_psn.value());
        if (qp.type != IBV_QPT_UD) {
            fields.add(RDMA_NLDEV_ATTR_RES_RQPN, qp.peer.value())
                .add(RDMA_NLDEV_ATTR_RES_RQ_PSN, qp.expected_psn.value());
        }
        if (const auto domain = domains.find(qp.number.value()); domain != domains.end()) {
            fields.add(RDMA_NLDEV_ATTR_RES_PDN, domain->second);
        }
    }
    return resources;
}

// The kernel's enum rdma_cm_state, which no header for programs has.
std::uint8_t kernel_state(CmIdReport::State state) {
    using enum CmIdReport::State;
    switch (state) {
        case idle: return 0;
        case address_resolved: return 2;
        case route_resolved: return 4;
        case disconnecting:
        case closed: return 6;
        case bound: return 7;
        case listening: return 8;
        default: return 5;
    }
}

void add_address(NetlinkAttributes& fields, std::uint16_t type, const cm::SocketAddress& address) {
    if (address.family != AF_UNSPEC) {
        const sockaddr_in6 used = address.to_sockaddr();
        std::array<std::byte, sizeof(sockaddr_storage)> storage{};
        std::memcpy(storage.data(), &used, address.sockaddr_size());
        fields.add(type, Bytes(storage));
    }
}

Resources list_cm_ids(const ProcessStatus& status) {
    Resources resources;
    for (const CmIdReport& id : status.cm_ids) {
        NetlinkAttributes& fields = resources.emplace_back(Resource{id.handle}).fields;
        fields.add(RDMA_NLDEV_ATTR_PORT_INDEX, std::uint32_t{port_number})
            .add(RDMA_NLDEV_ATTR_RES_STATE, kernel_state(id.state))
            .add(RDMA_NLDEV_ATTR_RES_PS, std::uint32_t{id.port_space});
        add_address(fields, RDMA_NLDEV_ATTR_RES_SRC_ADDR, id.local);
        add_address(fields, RDMA_NLDEV_ATTR_RES_DST_ADDR, id.remote);
    }
    return resources;
}

NetlinkAttributes describe_srq(const ObjectReport& srq, const broker::Snapshot& snapshot) {
    // An attribute's length has 16 bits, and the tool's buffer is a page.
    constexpr std::size_t most_qps = 200;
    NetlinkAttributes qps;
    for (std::size_t count = 0; const broker::QueuesReport& queues : snapshot.queues) {
        if (queues.srq == srq.handle && ++count <= most_qps) {
            qps.add(RDMA_NLDEV_ATTR_RES_QP_ENTRY,
                    NetlinkAttributes().add(RDMA_NLDEV_ATTR_RES_LQPN, queues.qp.value()));
        }
    }
    const bool is_xrc = std::ranges::any_of(snapshot.srqs, [&](const broker::SrqReport& each) {
        return each.handle == srq.handle && each.cq != 0;
    });
    return NetlinkAttributes()
        .add(RDMA_NLDEV_ATTR_RES_TYPE,
             static_cast<std::uint8_t>(is_xrc ? IBV_SRQT_XRC : IBV_SRQT_BASIC))
        .add(RDMA_NLDEV_ATTR_RES_QP, qps)
        .add(RDMA_NLDEV_ATTR_RES_PDN, srq.pd);
}

NetlinkAttributes describe_object(const ObjectReport& object, const broker::Snapshot& snapshot) {
    NetlinkAttributes fields;
    switch (object.kind) {
        case Kind::cq:
            fields.add(RDMA_NLDEV_ATTR_RES_CQE, static_cast<std::uint32_t>(object.size));
            [[fallthrough]];
        case Kind::pd:
            return fields.add(RDMA_NLDEV_ATTR_RES_USECNT, object.users)
                .add(RDMA_NLDEV_ATTR_RES_CTXN, object.context);
        case Kind::mr:
            return fields.add(RDMA_NLDEV_ATTR_RES_MRLEN, object.size)
                .add(RDMA_NLDEV_ATTR_RES_PDN, object.pd);
        case Kind::srq: return describe_srq(object, snapshot);
        default: return fields;
    }
}

template <Kind Wanted>
Resources list_objects(const ProcessStatus& status) {
    Resources resources;
    for (const ObjectReport& object : status.snapshot.objects) {
        if (object.kind == Wanted) {
            resources.push_back({object.handle, describe_object(object, status.snapshot)});
        }
    }
    return resources;
}

struct ResourceType {
    const char* name;
    std::optional<Kind> kind;  // none for rdma_cm's IDs
    unsigned command;
    std::uint16_t table;
    std::uint16_t entry;
    std::uint16_t number;
    Resources (*list)(const ProcessStatus& status);
};

// In the order of the kernel's summary.
constexpr auto resource_types = std::to_array<ResourceType>({
    {"pd", Kind::pd, RDMA_NLDEV_CMD_RES_PD_GET, RDMA_NLDEV_ATTR_RES_PD,
     RDMA_NLDEV_ATTR_RES_PD_ENTRY, RDMA_NLDEV_ATTR_RES_PDN, list_objects<Kind::pd>},
    {"cq", Kind::cq, RDMA_NLDEV_CMD_RES_CQ_GET, RDMA_NLDEV_ATTR_RES_CQ,
     RDMA_NLDEV_ATTR_RES_CQ_ENTRY, RDMA_NLDEV_ATTR_RES_CQN, list_objects<Kind::cq>},
    {"qp", Kind::qp, RDMA_NLDEV_CMD_RES_QP_GET, RDMA_NLDEV_ATTR_RES_QP,
     RDMA_NLDEV_ATTR_RES_QP_ENTRY, RDMA_NLDEV_ATTR_RES_LQPN, list_qps},
    {"cm_id", std::nullopt, RDMA_NLDEV_CMD_RES_CM_ID_GET, RDMA_NLDEV_ATTR_RES_CM_ID,
     RDMA_NLDEV_ATTR_RES_CM_ID_ENTRY, RDMA_NLDEV_ATTR_RES_CM_IDN, list_cm_ids},
    {"mr", Kind::mr, RDMA_NLDEV_CMD_RES_MR_GET, RDMA_NLDEV_ATTR_RES_MR,
     RDMA_NLDEV_ATTR_RES_MR_ENTRY, RDMA_NLDEV_ATTR_RES_MRN, list_objects<Kind::mr>},
    {"ctx", Kind::uc, RDMA_NLDEV_CMD_RES_CTX_GET, RDMA_NLDEV_ATTR_RES_CTX,
     RDMA_NLDEV_ATTR_RES_CTX_ENTRY, RDMA_NLDEV_ATTR_RES_CTXN, list_objects<Kind::uc>},
    {"srq", Kind::srq, RDMA_NLDEV_CMD_RES_SRQ_GET, RDMA_NLDEV_ATTR_RES_SRQ,
     RDMA_NLDEV_ATTR_RES_SRQ_ENTRY, RDMA_NLDEV_ATTR_RES_SRQN, list_objects<Kind::srq>},
});

// From the broker's own counts, which cover a stopped process too.
NetlinkAttributes summarise(std::span<const ProcessStatus> processes) {
    NetlinkAttributes table;
    for (const ResourceType& type : resource_types) {
        std::uint64_t count = 0;
        for (const ProcessStatus& status : processes) {
            count +=
                type.kind ? status.process.objects[index_of(*type.kind)] : status.cm_ids.size();
        }
        table.add(RDMA_NLDEV_ATTR_RES_SUMMARY_ENTRY,
                  NetlinkAttributes()
                      .add(RDMA_NLDEV_ATTR_RES_SUMMARY_ENTRY_NAME, type.name)
                      .add(RDMA_NLDEV_ATTR_RES_SUMMARY_ENTRY_CURR, count));
    }
    return table;
}

// A dump has each in a table of one entry. Any other request names one by its number.
Result<NetlinkMessages> list_resources(const NetlinkRequest& request, const ResourceType& type,
                                       std::span<const ProcessStatus> processes,
                                       const NetlinkAttributes& device) {
    NetlinkMessages messages;
    for (const ProcessStatus& status : processes) {
        for (Resource& resource : type.list(status)) {
            resource.fields.add(type.number, resource.number)
                .add(RDMA_NLDEV_ATTR_RES_PID, static_cast<std::uint32_t>(status.process.pid));
            if (request.is_dump()) {
                messages.emplace_back(device).add(
                    type.table, NetlinkAttributes().add(type.entry, resource.fields));
            } else if (request.number(type.number) == resource.number) {
                messages.emplace_back(device).append(resource.fields);
            }
        }
    }
    if (messages.empty() && !request.is_dump()) {
        return fail(ENOENT, "there is no such {}", type.name);
    }
    return messages;
}

}  // namespace

Result<NetlinkMessages> describe_resources(const NetlinkRequest& request,
                                           const std::string& instance,
                                           const NetlinkAttributes& device) {
    const auto* type = std::ranges::find(resource_types, request.command(), &ResourceType::command);
    if (type == resource_types.end() && request.command() != RDMA_NLDEV_CMD_RES_GET) {
        return fail(EOPNOTSUPP, "urxe has no such command");
    }
    auto processes = broker::Control::connect(instance).and_then(&broker::Control::processes);
    URXE_TRY(processes);
    if (type != resource_types.end()) {
        return list_resources(request, *type, *processes, device);
    }
    return NetlinkMessages{
        NetlinkAttributes(device).add(RDMA_NLDEV_ATTR_RES_SUMMARY, summarise(*processes))};
}

}  // namespace urxe::provider
