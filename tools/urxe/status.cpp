// `urxe status`: the device, its GIDs, its processes, and their queues and rdma_cm IDs.
#include "tools/urxe/commands.h"
#include "tools/urxe/inspect/device.h"
#include "tools/urxe/inspect/json.h"
#include "tools/urxe/inspect/names.h"

#include <algorithm>
#include <map>

namespace urxe::cli {
namespace {

std::string reach_of(const DeviceOptions& options) {
    if (!options.address.empty()) {
        return "address " + options.address;
    }
    return options.netdev.empty() ? "this host only" : "netdev " + options.netdev;
}

void print_device(const broker::DeviceReport& device) {
    const DeviceOptions& options = device.options;
    fmt::print("{}: port {}, MTU {}, GUID {:016x}, broker {}\n", options.name,
               state_name(device.port), device.port.mtu, device.info.guid, device.broker_pid);
    fmt::print("  link {}, {}, {}\n", link_name(options.link), reach_of(options),
               device.info.udp_port == 0 ? "no UDP socket"
                                         : fmt::format("UDP port {}", device.info.udp_port));
    if (const std::string common = common_instance_of(options); !common.empty()) {
        fmt::print("  private, with URXE_INSTANCE={}\n", common);
    }
    if (options.profile.is_set()) {
        fmt::print("  profile {}\n", options.profile.name);
    }
    for (std::size_t index = 0; index < device.port.gids.size(); ++index) {
        if (const GidEntry& entry = device.port.gids[index]; !entry.gid.is_zero()) {
            fmt::print("  GID {}: {} on {}\n", index, entry.gid, interface_name(entry));
        }
    }
    for (const auto& [one, other] : device.partitions.pairs) {
        fmt::print("  partition between {} and {}\n", one, other);
    }
}

void print_qp(const QpReport& qp, const broker::QueuesReport& queues) {
    fmt::print("  QP {} {} {}", qp.number, type_name(qp), state_name(qp));
    if (has_peer(qp)) {
        fmt::print(" -> QP {} at {}, MTU {}", qp.peer, qp.peer_gid, qp.mtu);
    }
    fmt::print(", {} sends outstanding, {} receives posted", qp.sends_outstanding,
               qp.receives_posted);
    for (const auto& [name, handle] :
         {std::pair("send CQ", queues.send_cq), std::pair("receive CQ", queues.recv_cq),
          std::pair("SRQ", queues.srq)}) {
        if (handle != 0) {
            fmt::print(", {} {}", name, handle);
        }
    }
    fmt::print("\n");
}

void print_cq(const broker::CqReport& cq) {
    using Armed = broker::CqReport::Armed;
    fmt::print("  CQ {}: {} of {} entries{}, {}armed{}, ", cq.handle, cq.entries, cq.capacity,
               cq.has_overrun ? ", overrun" : "", cq.armed == Armed::no ? "not " : "",
               cq.armed == Armed::for_solicited ? " for solicited events" : "");
    if (cq.channel) {
        fmt::print("channel {}, {} events, {} unread\n", *cq.channel, cq.events, cq.unread_events);
    } else {
        fmt::print("no channel\n");
    }
}

void print_srq(const broker::SrqReport& srq) {
    fmt::print("  SRQ {}: {} of {} receives posted{}{}\n", srq.handle, srq.receives_posted,
               srq.capacity, srq.limit != 0 ? fmt::format(", limit {}", srq.limit) : "",
               srq.cq != 0 ? fmt::format(", CQ {}", srq.cq) : "");
}

void print_cm_id(const broker::CmIdReport& id) {
    fmt::print("  CM ID {}", state_name(id));
    if (id.local.family != AF_UNSPEC) {
        fmt::print(" {}", id.local.to_string());
    }
    if (id.remote.family != AF_UNSPEC) {
        fmt::print(" -> {}", id.remote.to_string());
    }
    if (id.peer_qp) {
        fmt::print(", peer QP {}", *id.peer_qp);
    }
    for (const std::uint8_t event : id.unread_events) {
        fmt::print(", unread {}", cm_event_name(event));
    }
    fmt::print("\n");
}

void print_process(const broker::ProcessStatus& status) {
    fmt::print("process {} ({}):", status.process.pid, status.process.command);
    for (const KindInfo& kind : kinds) {
        if (const std::uint64_t count = status.process.objects[index_of(kind.kind)]; count != 0) {
            fmt::print(" {}={}", kind.name, count);
        }
    }
    fmt::print("\n{}", status.answered ? "" : "  does not answer: it may be stopped\n");
    std::map<Qpn, broker::QueuesReport> queues = queues_by_qp(status.snapshot);
    for (const QpReport& qp : status.qps) {
        print_qp(qp, queues[qp.number]);
    }
    std::ranges::for_each(status.snapshot.cqs, print_cq);
    std::ranges::for_each(status.snapshot.srqs, print_srq);
    std::ranges::for_each(status.cm_ids, print_cm_id);
}

Result<int> show_status(const Scope& scope, bool json) {
    Result<std::vector<RunningDevice>> running = find_devices(scope);
    URXE_TRY(running);
    std::vector<DeviceStatus> devices;
    for (RunningDevice& device : *running) {
        auto processes = device.control.processes();
        if (!processes && processes.error().code == ESRCH) {
            continue;  // it has just ended
        }
        URXE_TRY(processes);
        devices.push_back({device.report, std::move(*processes)});
    }
    if (devices.empty()) {
        json ? print_fact_json("running", false) : fmt::print("no device is running\n");
    } else if (json) {
        print_status_json(devices);
    } else {
        for (const auto& [device, processes] : devices) {
            print_device(device);
            std::ranges::for_each(processes, print_process);
        }
    }
    return 0;
}

}  // namespace

void add_status(Command urxe) {
    auto json = std::make_shared<bool>();
    auto scope = std::make_shared<Scope>();
    scope->add_to(
        urxe.add("status", "Show the device, its GIDs, its processes, and their queues and IDs")
            .flag("--json", *json, "Print JSON")
            .action([scope, json] { return show_status(*scope, *json); }));
}

}  // namespace urxe::cli
