#include "tools/broker/cm_driver.h"

#include "net/os/event_signal.h"
#include "rxe/cm/codec.h"
#include "tools/broker/shared_device.h"

namespace urxe::broker {

CmDriver::CmDriver(EventLoop& loop, SharedDevice& device)
    : device_(device),
      manager_(*this, device.counters(), std::random_device()()),
      deadline_(loop, [this] { advance_and_commit(); }),
      departure_(loop, [this] { send_waiting(); }) {}

void CmDriver::open_channel(ClientId process, cm::ChannelId channel, Fd signal) {
    ids_of(process).open_channel(channel,
                                 [shared = std::make_shared<Fd>(std::move(signal))](bool readable) {
                                     if (readable) {
                                         raise_event_signal(shared->get(), plain_signal);
                                     } else {
                                         clear_event_signal(shared->get());
                                     }
                                 });
}

void CmDriver::close_channel(ClientId process, cm::ChannelId channel) {
    ids_of(process).close_channel(channel);
    advance();
}

Result<cm::Reply> CmDriver::serve(ClientId process, const cm::Request& request) {
    Result<cm::Reply> reply = ids_of(process).serve(request);
    advance();
    return reply;
}

std::vector<reply::CmIdList> CmDriver::report() const {
    constexpr std::size_t per_message = max_packet_bytes / 2 / sizeof(CmIdReport);
    std::vector<reply::CmIdList> lists;
    for (const auto& [process, ids] : processes_) {
        for (CmIdReport& id : ids.report()) {
            if (lists.empty() || lists.back().process != process ||
                lists.back().ids.size() == per_message) {
                lists.push_back({process});
            }
            lists.back().ids.push_back(std::move(id));
        }
    }
    return lists;
}

void CmDriver::forget(ClientId process) {
    processes_.erase(process);
    advance();
}

void CmDriver::receive(const Route& route, const Burst& datagram) {
    cm::MadBytes mad{};
    if (datagram.header.qkey != cm::gsi_qkey) {
        device_.counters().add(Counter::drop_bad_qkey);
    } else if (datagram.payload.size() != mad.size()) {
        device_.counters().add(Counter::drop_malformed);
    } else {
        Payload(datagram.payload).copy_to(mad);
        manager_.receive(route, mad);
        advance_and_commit();
    }
}

void CmDriver::port_changed(const Port& before) {
    for (auto& [process, ids] : processes_) {
        ids.port_changed(before);
    }
    advance_and_commit();
}

void CmDriver::disconnect_all() {
    processes_.clear();
    advance();
    send_waiting();
}

std::uint64_t CmDriver::guid() const {
    return device_.info().guid;
}

const Port& CmDriver::port() const {
    return device_.port();
}

bool CmDriver::reaches_network() const {
    return device_.reaches_network();
}

// A device that reaches the network is on one interface.
Result<Gid> CmDriver::source_towards(const cm::SocketAddress& destination) const {
    const auto& gids = port().gids;
    const auto entry = std::ranges::find_if_not(gids, &Gid::is_zero, &GidEntry::gid);
    return cm::routed_source(destination.ip, entry == gids.end() ? 0 : entry->ifindex);
}

void CmDriver::send(const Route& route, Bytes mad) {
    const Header header{.service = Service::ud,
                        .destination = gsi_qpn,
                        .psn = next_psn_ += 1,
                        .qkey = cm::gsi_qkey,
                        .source = gsi_qpn};
    event::Datagram datagram{route, header, {mad.begin(), mad.end()}};
    if (port().index_of(route.destination) || route.destination.is_loopback()) {
        looped_back_.push_back(std::move(datagram));
    } else {
        waiting_.push_back(std::move(datagram));
        departure_.set(Time{});
    }
}

cm::ProcessIds& CmDriver::ids_of(ClientId process) {
    return processes_.try_emplace(process, manager_, static_cast<std::uint32_t>(process))
        .first->second;
}

// This device's own MADs arrive in the step that sent them, so the broker's death loses none.
void CmDriver::advance() {
    for (manager_.advance(); !looped_back_.empty(); manager_.advance()) {
        const event::Datagram datagram = std::move(looped_back_.front());
        looped_back_.pop_front();
        if (device_.passes_port(datagram.route, datagram.burst())) {
            manager_.receive(datagram.route, datagram.payload);
        }
    }
    save_changes();
    deadline_.set(manager_.deadline());
}

void CmDriver::advance_and_commit() {
    advance();
    device_.journal().commit();
}

void CmDriver::send_waiting() {
    for (const event::Datagram& datagram : std::exchange(waiting_, {})) {
        device_.journal().commit();
        device_.send_management(datagram.route, datagram.burst());
    }
}

}  // namespace urxe::broker
