// What a context tells `urxe status` and `urxe why` about its queues.
#include "net/control/snapshot.h"

#include "rxe/transport/transport.h"
#include "verbs_provider/backend/node_table.h"
#include "verbs_provider/verbs/cq.h"
#include "verbs_provider/verbs/qp.h"
#include "verbs_provider/verbs/srq.h"

#include <algorithm>
#include <cstdint>
#include <map>
#include <set>
#include <utility>
#include <variant>
#include <vector>

namespace urxe::provider {
namespace {

using Channels = std::map<const EventQueue*, broker::ChannelReport>;

// Of the whole process: a completion channel without a CQ is known to no context.
Channels find_channels() {
    using Kind = broker::ChannelReport::Kind;
    Channels channels;
    for_each_node_file([&](int fd, const NodeFile& file) {
        if (const auto* queue = dynamic_cast<const EventQueue*>(&file)) {
            broker::ChannelReport& channel = channels[queue];
            channel.kind = queue->carries_completions() ? Kind::completion : Kind::async;
            channel.has_sources = queue->has_sources();
            channel.descriptors.push_back(fd);
        }
    });
    return channels;
}

std::uint32_t handle_number(const Object* object) {
    return object != nullptr ? Handle::of(*object)->serial_number() : 0;
}

broker::CqReport::Armed arming_of(const Cq& cq) {
    switch (cq.armed()) {
        case Cq::Armed::for_solicited: return broker::CqReport::Armed::for_solicited;
        case Cq::Armed::for_any: return broker::CqReport::Armed::for_any;
        default: return broker::CqReport::Armed::no;
    }
}

broker::CqReport report_on(CqHandle& handle, const Channels& channels) {
    const Cq& cq = *handle.object;
    const EventSource& events = handle.completion_events();
    const auto channel = channels.find(events.queue());
    const CqHandle::Polls polls = handle.watch_for_poll();
    return {.handle = handle.serial_number(),
            .capacity = cq.capacity(),
            .entries = cq.size(),
            .armed = arming_of(cq),
            .has_overrun = cq.has_overrun(),
            .channel = channel != channels.end()
                           ? std::optional(channel->second.descriptors.front())
                           : std::nullopt,
            .events = events.raised(),
            .unread_events = events.unread(),
            .polls_seen = polls.seen,
            .poller = polls.thread};
}

broker::SrqReport report_on(const Srq& srq) {
    return {.handle = handle_number(&srq),
            .capacity = srq.queue().capacity(),
            .receives_posted = srq.size(),
            .receives_taken = srq.queue().taken(),
            .limit = srq.query().srq_limit,
            .cq = handle_number(srq.cq())};
}

// A request stays in its slot until that is used again, so the data path need keep no record.
std::vector<broker::DestinationReport> latest_destinations(const SendQueue& sends) {
    constexpr std::uint32_t most_requests = 4096;
    const std::uint32_t count = std::min({sends.tail(), sends.capacity(), most_requests});
    std::set<std::pair<Gid, Qpn>> seen;
    std::vector<broker::DestinationReport> destinations;
    for (std::uint32_t age = 1; age <= count; ++age) {
        const auto* address = std::get_if<DatagramAddress>(&sends[sends.tail() - age].details);
        if (address != nullptr && seen.emplace(address->route.destination, address->qp).second) {
            destinations.push_back(
                {address->route.source, address->route.destination, address->qp});
        }
    }
    return destinations;
}

broker::QueuesReport report_on(Qp& qp) {
    SendQueue& sends = qp.send_queue();
    const CompletionSource& completions = sends.completions();
    broker::QueuesReport report{
        .qp = qp.number(),
        .send_cq = handle_number(qp.send_cq()),
        .recv_cq = handle_number(qp.recv_cq()),
        .srq = handle_number(qp.srq()),
        .send_capacity = sends.capacity(),
        .sends_done = sends.head(),
        .receives_taken = qp.receive_queue().taken(),
        .unsignalled = completions.unpolled == 0 ? sends.head() - completions.released : 0,
        .unpolled_receives = qp.unpolled_receives(),
        .timeout = qp.attributes().timeout};
    if (qp.type() == IBV_QPT_UD) {
        report.destinations = latest_destinations(sends);
    }
    if (!sends.empty()) {
        const SendWqe& oldest = sends.front();
        report.packets_outstanding = sends[sends.tail() - 1].end_packet() - oldest.first_packet;
        report.oldest_send = {
            .opcode = std::string(oldest.info->name),
            .wr_id = oldest.wr_id,
            .needs_receive =
                oldest.is(WorkClass::message) && (oldest.info->operation == Operation::send ||
                                                  oldest.info->extension == Extension::immediate),
            .was_refused = qp.transport() != nullptr && qp.transport()->is_waiting_for_receiver()};
    }
    return report;
}

void add_objects(Context& context, std::vector<broker::ObjectReport>& reports) {
    const auto number = static_cast<std::uint32_t>(
        1 + std::ranges::count(reports, Kind::uc, &broker::ObjectReport::kind));
    reports.push_back({.kind = Kind::uc, .handle = number});
    for (const Object& object : context.objects()) {
        if (Handle::of(object) == nullptr) {
            continue;
        }
        broker::ObjectReport report{.kind = object.kind(),
                                    .handle = handle_number(&object),
                                    .context = number,
                                    .users = object.users()};
        if (const auto* cq = dynamic_cast<const Cq*>(&object)) {
            report.size = cq->capacity();
        } else if (const auto* mr = dynamic_cast<const Mr*>(&object)) {
            report.pd = handle_number(&mr->pd());
            report.size = mr->spec().length;
        } else if (const auto* srq = dynamic_cast<const Srq*>(&object)) {
            report.pd = handle_number(&srq->pd());
        } else if (const auto* qp = dynamic_cast<const Qp*>(&object)) {
            report.pd = qp->xrcd() == nullptr ? handle_number(&qp->pd()) : 0;
            report.qp_number = qp->number().value();
        } else if (object.kind() != Kind::pd) {
            continue;
        }
        reports.push_back(report);
    }
}

}  // namespace

void Binding::add_to(broker::Snapshot& snapshot) {
    const Channels channels = find_channels();
    snapshot.channels.clear();  // another context has found the same
    for (const auto& [queue, channel] : channels) {
        snapshot.channels.push_back(channel);
    }
    for (Handle& handle : handles_) {
        if (auto* cq = dynamic_cast<CqHandle*>(&handle)) {
            snapshot.cqs.push_back(report_on(*cq, channels));
        } else if (const auto* srq = dynamic_cast<SrqHandle*>(&handle)) {
            snapshot.srqs.push_back(report_on(*srq->object));
        } else if (const auto* qp = dynamic_cast<QpHandle*>(&handle)) {
            snapshot.queues.push_back(report_on(*qp->object));
        }
    }
    add_objects(context(), snapshot.objects);
}

}  // namespace urxe::provider
