#include "tools/urxe/inspect/json.h"

#include "tools/urxe/inspect/names.h"
#include "tools/urxe/inspect/scope.h"

#include <nlohmann/json.hpp>

#include <map>

namespace urxe::cli {
namespace {

using Json = nlohmann::ordered_json;

// A command's name and a group's path need not be UTF-8.
void print(const Json& json, int indent = 2) {
    fmt::print("{}\n", json.dump(indent, ' ', false, Json::error_handler_t::replace));
}

Json describe(const QpReport& qp) {
    Json peer;
    if (has_peer(qp)) {
        peer = {{"gid", qp.peer_gid.to_string()}, {"qpn", qp.peer.value()}};
    }
    return {{"qpn", qp.number.value()},
            {"type", type_name(qp)},
            {"state", state_name(qp)},
            {"peer", peer},
            {"mtu", qp.mtu},
            {"send_psn", qp.send_psn.value()},
            {"expected_psn", qp.expected_psn.value()},
            {"sends_outstanding", qp.sends_outstanding},
            {"receives_posted", qp.receives_posted}};
}

// 0 stands for none.
Json number_or_null(auto number) {
    return number != 0 ? Json(number) : Json();
}

Json describe(const broker::CqReport& cq) {
    return {{"handle", cq.handle},
            {"capacity", cq.capacity},
            {"entries", cq.entries},
            {"armed", arming_name(cq)},
            {"channel", cq.channel ? Json(*cq.channel) : Json()},
            {"events", cq.events},
            {"unread_events", cq.unread_events},
            {"overrun", cq.has_overrun}};
}

Json describe(const broker::SrqReport& srq) {
    return {{"handle", srq.handle},
            {"capacity", srq.capacity},
            {"receives_posted", srq.receives_posted},
            {"limit", srq.limit},
            {"cq", number_or_null(srq.cq)}};
}

Json describe(const cm::SocketAddress& address) {
    return address.family != AF_UNSPEC ? Json(address.to_string()) : Json();
}

Json describe(const broker::CmIdReport& id) {
    Json events = Json::array();
    for (const std::uint8_t event : id.unread_events) {
        events.push_back(cm_event_name(event));
    }
    return {{"state", state_name(id)},
            {"local", describe(id.local)},
            {"remote", describe(id.remote)},
            {"peer_qpn", id.peer_qp ? Json(id.peer_qp->value()) : Json()},
            {"unread_events", events}};
}

Json describe(const why::ThreadActivity& thread) {
    return {{"tid", thread.thread}, {"rdma", thread.is_rdma}, {"text", thread.text}};
}

Json describe(const why::Finding& finding) {
    return {{"cause", finding.cause},
            {"certainty", name_of(finding.certainty)},
            {"text", finding.text},
            {"advice", finding.advice.empty() ? Json() : Json(finding.advice)},
            {"qpn", finding.qp ? Json(finding.qp->value()) : Json()},
            {"cq", number_or_null(finding.cq)},
            {"peer_pid", number_or_null(finding.peer_pid)}};
}

template <class T>
Json describe_each(const std::vector<T>& items) {
    Json list = Json::array();
    for (const T& item : items) {
        list.push_back(describe(item));
    }
    return list;
}

Json describe_qps(const broker::ProcessStatus& status) {
    std::map<Qpn, broker::QueuesReport> queues = queues_by_qp(status.snapshot);
    Json list = Json::array();
    for (const QpReport& qp : status.qps) {
        const broker::QueuesReport& own = queues[qp.number];
        list.push_back(describe(qp));
        list.back().update({{"send_cq", number_or_null(own.send_cq)},
                            {"recv_cq", number_or_null(own.recv_cq)},
                            {"srq", number_or_null(own.srq)}});
    }
    return list;
}

Json describe(const broker::ProcessStatus& status) {
    Json objects;
    for (const KindInfo& kind : kinds) {
        objects[std::string(kind.name)] = status.process.objects[index_of(kind.kind)];
    }
    return {{"pid", status.process.pid},
            {"command", status.process.command},
            {"responding", status.answered},
            {"objects", objects},
            {"qps", describe_qps(status)},
            {"cqs", describe_each(status.snapshot.cqs)},
            {"srqs", describe_each(status.snapshot.srqs)},
            {"cm_ids", describe_each(status.cm_ids)}};
}

Json describe(const std::vector<GidEntry>& gids) {
    Json list = Json::array();
    for (std::size_t index = 0; index < gids.size(); ++index) {
        if (!gids[index].gid.is_zero()) {
            list.push_back({{"index", index},
                            {"address", gids[index].gid.to_string()},
                            {"netdev", interface_name(gids[index])}});
        }
    }
    return list;
}

Json describe(const GroupReport& group) {
    Json keys;
    for (std::size_t key = 0; key < limit_keys.size(); ++key) {
        const KeyReport& row = group.keys[key];
        keys[std::string(limit_keys[key])] = {
            {"max", row.max == unlimited ? Json("max") : Json(row.max)},
            {"current", row.current},
            {"peak", row.peak},
            {"refused", row.refused}};
    }
    return keys;
}

template <class T>
Json by_counter(const std::array<T, counter_table.size()>& values) {
    Json counters;
    for (std::size_t i = 0; i < values.size(); ++i) {
        counters[std::string(counter_table[i].name)] = values[i];
    }
    return counters;
}

Json describe(const DeviceStatus& status) {
    const auto& [device, processes] = status;
    Json partitions = Json::array();
    for (const auto& [one, other] : device.partitions.pairs) {
        partitions.push_back(Json::array({one.to_string(), other.to_string()}));
    }
    Json list = Json::array();
    for (const broker::ProcessStatus& process : processes) {
        list.push_back(describe(process));
    }
    const DeviceOptions& options = device.options;
    const std::string instance = common_instance_of(options);
    return {{"running", true},
            {"device", options.name},
            {"guid", fmt::format("{:016x}", device.info.guid)},
            {"broker_pid", device.broker_pid},
            {"instance", instance.empty() ? Json() : Json(instance)},
            {"link", link_name(options.link)},
            {"netdev", options.netdev.empty() ? Json() : Json(options.netdev)},
            {"address", options.address.empty() ? Json() : Json(options.address)},
            {"profile", options.profile.is_set() ? Json(options.profile.name) : Json()},
            {"udp_port", device.info.udp_port == 0 ? Json() : Json(device.info.udp_port)},
            {"state", state_name(device.port)},
            {"mtu", device.port.mtu},
            {"gids", describe(device.port.gids)},
            {"partitions", partitions},
            {"processes", list}};
}

}  // namespace

void print_status_json(std::span<const DeviceStatus> devices) {
    Json list = Json::array();
    for (const DeviceStatus& device : devices) {
        list.push_back(describe(device));
    }
    print(devices.size() == 1 ? list.front() : Json{{"running", true}, {"devices", list}});
}

void print_counters_json(const broker::CounterTotals& totals) {
    print(by_counter(totals));
}

void print_rates_json(const broker::CounterTotals& totals, const CounterRates& rates) {
    print({{"totals", by_counter(totals)}, {"per_second", by_counter(rates)}}, -1);
}

void print_diagnoses_json(std::span<const why::Diagnosis> diagnoses) {
    Json list = Json::array();
    for (const why::Diagnosis& diagnosis : diagnoses) {
        list.push_back({{"pid", diagnosis.pid},
                        {"command", diagnosis.command},
                        {"verdict", name_of(diagnosis.verdict)},
                        {"threads", describe_each(diagnosis.threads)},
                        {"findings", describe_each(diagnosis.findings)}});
    }
    print({{"running", true}, {"processes", list}});
}

void print_pools_json(const PerKind<broker::PoolTotals>& pools) {
    Json rows;
    for (const KindInfo& kind : kinds) {
        const broker::PoolTotals& pool = pools[index_of(kind.kind)];
        rows[std::string(kind.pool_name)] = {{"active_objs", pool.active_objects},
                                             {"num_objs", pool.objects},
                                             {"objsize", pool.object_size},
                                             {"objperslab", pool.objects_per_slab},
                                             {"pagesperslab", pool.pages_per_slab},
                                             {"active_slabs", pool.active_slabs},
                                             {"num_slabs", pool.slabs}};
    }
    print(rows);
}

void print_group_json(const GroupReport& group) {
    print(describe(group));
}

void print_groups_json(std::span<const GroupReport> groups) {
    Json by_path = Json::object();
    for (const GroupReport& group : groups) {
        by_path[group.path] = describe(group);
    }
    print(by_path);
}

void print_fact_json(const std::string& key, bool value) {
    Json fact;
    fact[key] = value;
    print(fact);
}

}  // namespace urxe::cli
