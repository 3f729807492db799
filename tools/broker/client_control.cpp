// The requests that show the device or administer it, from the `urxe` command and from leases.
#include "tools/broker/client.h"
#include "tools/broker/server.h"

#include <memory>
#include <tuple>
#include <utility>
#include <vector>

namespace urxe::broker {
namespace {

Failure no_device() {
    return fail(ESRCH, "no device is running");
}

}  // namespace

void Client::administer(request::ConfigureGroup& request) {
    answer(server_.groups().configure(request.path, request.limits).map([this] {
        server_.save_groups();
    }));
}

void Client::administer(request::HoldGroup& request) {
    // It charges nothing, so its tally need not be in the journal.
    answer(
        create_shared_memory("urxe-tally", sizeof(Tally))
            .and_then([](const Fd& file) { return Mapping::of_shared_memory(file, sizeof(Tally)); })
            .and_then([&](Mapping&& tally) {
                return server_.groups().open_share(request.path, {0, std::move(tally)});
            })
            .map([this](std::unique_ptr<Share>&& share) {
                held_groups_.push_back(std::move(share));
            }));
}

void Client::administer(request::LeaveLastWords& request) {
    last_words_ = {std::move(request.text.received), std::move(request.output.received)};
    send(reply::Done{});
}

void Client::administer(request::SetLimits& request) {
    answer(
        server_.groups().set(request.path, request.changes).map([this] { server_.save_groups(); }));
}

void Client::administer(request::RemoveGroup& request) {
    answer(server_.groups().remove(request.path).map([this] { server_.save_groups(); }));
}

void Client::administer(request::ShowGroups& request) {
    answer(server_.groups().show(request.path));
}

void Client::administer(request::ShowDevice& /*request*/) {
    if (server_.device() == nullptr) {
        return answer<void>(no_device());
    }
    std::ignore = server_.device()->publish();  // so that its files are as current as the report
    send(server_.device()->report());
}

void Client::administer(request::ShowProcesses& /*request*/) {
    if (server_.device() == nullptr) {
        return answer<void>(no_device());
    }
    answer<std::vector<ProcessReport>>(process_table().describe_processes());
    for (reply::CmIdList& list : server_.device()->cm().report()) {
        send(std::move(list));
    }
    wants_reports_ = true;
    process_table().ask_all_for_reports(static_cast<std::uint32_t>(id_) | control_ticket);
}

void Client::administer(request::RemoveDevice& /*request*/) {
    if (server_.device() == nullptr) {
        return answer<void>(no_device());
    }
    server_.remove_device("`urxe down` removed it");
    send(reply::Done{});
}

void Client::administer(request::SetPacketFaults& request) {
    answer(need_device().map([&] {
        process_table().set_packet_faults(request.spec);
        server_.device()->cm().forget_own_faults();
    }));
}

void Client::administer(request::Partition& request) {
    answer(need_device().and_then(
        [&] { return server_.device()->partition(request.one, request.other); }));
}

void Client::administer(request::Heal& request) {
    answer(need_device().map([&] { server_.device()->heal(request.address); }));
}

void Client::administer(request::HoldPortDown& request) {
    answer(need_device().map([&] { server_.device()->hold_port_down(request.down); }));
}

void Client::administer(request::FailQp& request) {
    answer(need_device().and_then([&] {
        XrcTarget* target = xrc().find(request.qp);
        if (target == nullptr) {
            return process_table().fail_qp(request.qp);
        }
        target->fail_with(IBV_EVENT_QP_FATAL);
        return Status();
    }));
}

void Client::administer(request::FailCreation& request) {
    answer(need_device().map([&] { process_table().fail_creation(request.kind, request.nth); }));
}

Status Client::need_device() const {
    return server_.device() != nullptr ? Status{} : no_device();
}

}  // namespace urxe::broker
