#include "net/control/control.h"

#include "net/control/dial.h"

#include <algorithm>
#include <map>

namespace urxe::broker {
namespace {

ProcessStatus* find_status(std::vector<ProcessStatus>& processes, ClientId id) {
    const auto found = std::ranges::find_if(
        processes, [id](const ProcessStatus& status) { return status.process.id == id; });
    return found != processes.end() ? &*found : nullptr;
}

template <class T>
void append(std::vector<T>& list, const std::vector<T>& more) {
    list.insert(list.end(), more.begin(), more.end());
}

}  // namespace

Result<Control> Control::connect(const std::string& instance) {
    Result<Greeted> greeted = dial(Role::control, {.instance = instance}, IfAbsent::give_up);
    URXE_TRY(greeted);
    return Control(std::move(greeted->socket));
}

Result<Control> Control::connect_or_start(const std::string& instance) {
    Result<Greeted> greeted = dial(Role::control, {.instance = instance});
    URXE_TRY(greeted);
    return Control(std::move(greeted->socket));
}

Control::Control(std::unique_ptr<BrokerSocket> socket) : socket_(std::move(socket)) {}
Control::Control(Control&&) noexcept = default;
Control& Control::operator=(Control&&) noexcept = default;
Control::~Control() = default;

Result<DeviceReport> Control::device() {
    return socket_->call<DeviceReport>(request::ShowDevice{});
}

Result<std::vector<ProcessStatus>> Control::processes() {
    auto reports = socket_->call_for_list<ProcessReport>(request::ShowProcesses{});
    URXE_TRY(reports);
    std::vector<ProcessStatus> processes;
    for (ProcessReport& report : *reports) {
        processes.push_back({.process = std::move(report)});
    }
    std::map<ClientId, Packet> snapshots;
    while (!std::ranges::all_of(processes, &ProcessStatus::answered) &&
           socket_->has_input(std::chrono::seconds(1))) {
        Result<Reply> reply = socket_->receive();
        URXE_TRY(reply);
        if (const auto* cm = std::get_if<reply::CmIdList>(&*reply)) {
            if (ProcessStatus* status = find_status(processes, cm->process)) {
                append(status->cm_ids, cm->ids);
            }
            continue;
        }
        const auto list = BrokerSocket::expect<reply::QpList>(std::move(*reply));
        URXE_TRY(list);
        if (ProcessStatus* status = find_status(processes, list->process)) {
            append(status->qps, list->reports);
            append(snapshots[list->process].bytes, list->snapshot);
            status->answered = list->last;
        }
    }
    for (ProcessStatus& status : processes) {
        status.snapshot =
            decode<Snapshot>(std::move(snapshots[status.process.id])).value_or(Snapshot{});
    }
    return processes;
}

Status Control::remove_device() {
    URXE_TRY(socket_->call(request::RemoveDevice{}));
    return {};
}

Status Control::configure_group(const std::string& path, const Limits& limits) {
    URXE_TRY(socket_->call(request::ConfigureGroup{path, limits}));
    return {};
}

Status Control::set_limits(const std::string& path, const Limits& changes) {
    URXE_TRY(socket_->call(request::SetLimits{path, changes}));
    return {};
}

Status Control::remove_group(const std::string& path) {
    URXE_TRY(socket_->call(request::RemoveGroup{path}));
    return {};
}

Result<std::vector<GroupReport>> Control::groups(const std::optional<std::string>& path) {
    return socket_->call_for_list<GroupReport>(request::ShowGroups{path});
}

Status Control::set_packet_faults(const FaultSpec& spec) {
    URXE_TRY(socket_->call(request::SetPacketFaults{spec}));
    return {};
}

Status Control::partition(const Gid& one, const Gid& other) {
    URXE_TRY(socket_->call(request::Partition{one, other}));
    return {};
}

Status Control::heal(const std::optional<Gid>& address) {
    URXE_TRY(socket_->call(request::Heal{address}));
    return {};
}

Status Control::hold_port_down(bool down) {
    URXE_TRY(socket_->call(request::HoldPortDown{down}));
    return {};
}

Status Control::fail_qp(Qpn qp) {
    URXE_TRY(socket_->call(request::FailQp{qp}));
    return {};
}

Status Control::fail_creation(Kind kind, std::uint64_t nth) {
    URXE_TRY(socket_->call(request::FailCreation{kind, nth}));
    return {};
}

}  // namespace urxe::broker
