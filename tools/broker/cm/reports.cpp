// How IDs are shown to `urxe status` and `urxe why`.
#include "tools/broker/cm/process_ids.h"

#include <map>

namespace urxe::cm {
namespace {

using broker::CmIdReport;

CmIdReport::State shown_state(const Connection* connection) {
    using From = Connection::State;
    using To = CmIdReport::State;
    switch (connection != nullptr ? connection->state() : From::closed) {
        case From::req_sent:
        case From::sidr_sent: return To::connecting;
        case From::req_received:
        case From::sidr_received: return To::request_read;
        case From::rep_sent: return To::accepted;
        case From::rep_received: return To::response_received;
        case From::established: return To::established;
        case From::dreq_sent: return To::disconnecting;
        default: return To::closed;
    }
}

}  // namespace

CmIdReport Id::report() const {
    CmIdReport report{
        .local = endpoint_.local,
        .remote = endpoint_.remote,
        .peer_qp = endpoint_.negotiated ? endpoint_.negotiated->remote_qpn : std::nullopt,
        .handle = handle_,
        .port_space = binding_.space};
    switch (state_) {
        case State::idle: break;
        case State::bound: report.state = CmIdReport::State::bound; break;
        case State::listening: report.state = CmIdReport::State::listening; break;
        case State::address_resolved: report.state = CmIdReport::State::address_resolved; break;
        case State::route_resolved: report.state = CmIdReport::State::route_resolved; break;
        case State::connecting: report.state = shown_state(manager_->agent().find(connection_));
    }
    return report;
}

std::vector<CmIdReport> ProcessIds::report() const {
    std::vector<CmIdReport> reports;
    std::map<const Id*, std::size_t> places;
    for (const auto& [handle, id] : ids_) {
        places[id.get()] = reports.size();
        reports.emplace_back(id->report()).channel = id->channel()->name().channel;
    }
    for (const auto& [name, channel] : channels_) {
        for (const QueuedEvent& event : channel.events()) {
            if (event.request) {
                CmIdReport& request = reports.emplace_back(event.request->report());
                request.channel = name;
                if (request.state == CmIdReport::State::request_read) {
                    request.state = CmIdReport::State::request_unread;
                }
            } else if (auto& unread = reports[places.at(event.owner)].unread_events;
                       unread.size() < CmIdReport::most_events) {
                unread.push_back(static_cast<std::uint8_t>(event.record.event));
            }
        }
    }
    return reports;
}

}  // namespace urxe::cm
