#include "verbs_provider/backend/netlink_resources.h"

#include "net/control/control.h"

#include <rdma/rdma_netlink.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <utility>
#include <vector>

namespace urxe::provider {
namespace {

using Processes = std::vector<broker::ProcessStatus>;

NetlinkAttributes summarise(const Processes& processes) {
    constexpr auto names = std::to_array<std::pair<const char*, Kind>>({{"pd", Kind::pd},
                                                                        {"cq", Kind::cq},
                                                                        {"qp", Kind::qp},
                                                                        {"mr", Kind::mr},
                                                                        {"ctx", Kind::uc},
                                                                        {"srq", Kind::srq}});
    NetlinkAttributes table;
    for (const auto& [name, kind] : names) {
        std::uint64_t count = 0;
        for (const broker::ProcessStatus& status : processes) {
            count += status.process.objects[index_of(kind)];
        }
        table.add(RDMA_NLDEV_ATTR_RES_SUMMARY_ENTRY,
                  NetlinkAttributes()
                      .add(RDMA_NLDEV_ATTR_RES_SUMMARY_ENTRY_NAME, name)
                      .add(RDMA_NLDEV_ATTR_RES_SUMMARY_ENTRY_CURR, count));
    }
    return table;
}

}  // namespace

Result<NetlinkMessages> describe_resources(const NetlinkRequest& request,
                                           const std::string& instance,
                                           const NetlinkAttributes& device) {
    if (request.command() != RDMA_NLDEV_CMD_RES_GET) {
        return fail(EOPNOTSUPP, "urxe has no such command");
    }
    return broker::Control::connect(instance)
        .and_then(&broker::Control::processes)
        .map([&](const Processes& processes) {
            return NetlinkMessages{
                NetlinkAttributes(device).add(RDMA_NLDEV_ATTR_RES_SUMMARY, summarise(processes))};
        });
}

}  // namespace urxe::provider
