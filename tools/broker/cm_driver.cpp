#include "tools/broker/cm_driver.h"

#include "net/control/address.h"
#include "net/os/event_signal.h"
#include "rxe/cm/codec.h"
#include "tools/broker/shared_device.h"

namespace urxe::broker {

CmDriver::CmDriver(EventLoop& loop, SharedDevice& device)
    : device_(device),
      manager_(*this, device.counters(), std::random_device()()),
      faults_(
          loop, device.port(), device.counters(),
          [this](const Route& route, const Burst& datagram) { dispatch(route, datagram); },
          [this] { advance_and_commit(); }),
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
    advance(process);
}

Result<cm::Reply> CmDriver::serve(ClientId process, const cm::Request& request) {
    own_faults_[process] = request.faults;
    Result<cm::Reply> reply = ids_of(process).serve(request);
    advance(process);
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
    own_faults_.erase(process);
    faults_.forget(process);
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
    faults_.forget_all();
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

// Beside a device with --address, the rest of 127.0.0.0/8 is other hosts. 127.0.0.1 stays each
// host's name for itself, unless one has taken it.
bool CmDriver::carries(const Gid& ip) const {
    if (!ip.is_loopback()) {
        return std::ranges::count(device_.carried_addresses(), ip) != 0;
    }
    if (device_.options().address.empty()) {
        return true;
    }
    const auto has_taken_it = [&](const RunningBroker& other) {
        return other.instance.ends_with(instance_on("", ip.to_string()));
    };
    return (ip == Gid::ipv4_loopback() || !ip.is_ipv4()) &&
           std::ranges::none_of(running_brokers(), has_taken_it);
}

bool CmDriver::is_partitioned(const Route& route) const {
    return device_.partitions().separate(route.source, route.destination);
}

// A link-local destination is taken to be on the device's own interface.
Result<Gid> CmDriver::source_towards(const cm::SocketAddress& destination) const {
    const auto& gids = port().gids;
    const auto entry = std::ranges::find_if_not(gids, &Gid::is_zero, &GidEntry::gid);
    const std::uint32_t interface = entry == gids.end() ? 0 : entry->ifindex;
    Result<Gid> routed = cm::routed_source(destination.ip, interface);
    const std::optional<Gid> own = Gid::parse(device_.options().address);
    if (!routed || !own) {
        return routed;
    }
    const bool leaves_machine = !routed->is_loopback() && *routed != destination.ip;
    if (own->is_ipv4() != destination.ip.is_ipv4() || (own->is_loopback() && leaves_machine)) {
        return fail(ENETUNREACH, "{} cannot be reached from {}", destination.ip, *own);
    }
    return *own;
}

void CmDriver::send(const Route& route, Bytes mad) {
    const Header header{.service = Service::ud,
                        .destination = gsi_qpn,
                        .psn = next_psn_ += 1,
                        .qkey = cm::gsi_qkey,
                        .source = gsi_qpn};
    const Burst datagram{header, Payload(mad)};
    if (const FaultSpec& common = device_.process_table().packet_faults(); !common.is_harmless()) {
        faults_.send({}, common, route, datagram);
        return;
    }
    const ClientId sender{manager_.sender_of(mad).value_or(static_cast<std::uint32_t>(actor_))};
    const auto own = own_faults_.find(sender);
    faults_.send(sender, own != own_faults_.end() ? own->second : FaultSpec{}, route, datagram);
}

void CmDriver::dispatch(const Route& route, const Burst& datagram) {
    if (port().index_of(route.destination) ||
        (route.destination.is_loopback() && device_.options().address.empty())) {
        looped_back_.push_back(event::Datagram::copy_of(route, datagram));
    } else {
        waiting_.push_back(event::Datagram::copy_of(route, datagram));
        departure_.set(Time{});
    }
}

cm::ProcessIds& CmDriver::ids_of(ClientId process) {
    return processes_.try_emplace(process, manager_, static_cast<std::uint32_t>(process))
        .first->second;
}

// This device's own MADs arrive in the step that sent them, so the broker's death loses none.
void CmDriver::advance(ClientId actor) {
    actor_ = actor;
    for (manager_.advance(); !looped_back_.empty(); manager_.advance()) {
        const event::Datagram datagram = std::move(looped_back_.front());
        looped_back_.pop_front();
        actor_ = {};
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
