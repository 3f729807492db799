#include "tools/urxe/why/scene.h"

#include "tools/urxe/inspect/scope.h"

#include <algorithm>
#include <cstddef>
#include <map>
#include <set>
#include <tuple>
#include <utility>

namespace urxe::why {
namespace {

using broker::CmIdReport;
using broker::ProcessStatus;

// Finds an element of a list by one of its fields.
template <class T, class Key>
class Index {
public:
    template <class List, class Owner>
    Index(List& list, Key Owner::* key) {
        for (T& element : list) {
            elements_[element.*key] = &element;
        }
    }
    [[nodiscard]] T* find(const Key& key) const {
        const auto found = elements_.find(key);
        return found != elements_.end() ? found->second : nullptr;
    }

private:
    std::map<Key, T*> elements_;
};

template <class Map>
typename Map::mapped_type find_or_null(const Map& map, const typename Map::key_type& key) {
    const auto found = map.find(key);
    return found != map.end() ? found->second : nullptr;
}

auto identity_of(const CmIdReport& id) {
    return std::tuple(id.channel, id.state, id.local.ip, id.local.port, id.remote.ip,
                      id.remote.port, id.unread_events);
}

void add_qps(Process& process, const broker::DeviceReport& device, const ProcessStatus& before,
             const ProcessStatus& after) {
    using broker::QueuesReport;
    const Index<const QpReport, Qpn> old_qps(before.qps, &QpReport::number);
    const Index<const QueuesReport, Qpn> old_queues(before.snapshot.queues, &QueuesReport::qp);
    const Index<const QueuesReport, Qpn> new_queues(after.snapshot.queues, &QueuesReport::qp);
    for (const QpReport& report : after.qps) {
        const QueuesReport* queues = new_queues.find(report.number);
        Qp& qp = process.qps.emplace_back(
            Qp{report, queues != nullptr ? *queues : QueuesReport{}, &process, &device});
        const QpReport* old = old_qps.find(qp.number);
        const QueuesReport* was = queues != nullptr ? old_queues.find(qp.number) : &qp.queues;
        if (old == nullptr || was == nullptr) {
            qp.has_moved = true;
            continue;
        }
        const bool has_sent = old->send_psn != qp.send_psn ||
                              was->sends_done != qp.queues.sends_done || old->state != qp.state;
        qp.has_moved = has_sent || old->expected_psn != qp.expected_psn ||
                       was->receives_taken != qp.queues.receives_taken;
        qp.is_stalled = !has_sent && was->oldest_send && qp.queues.oldest_send;
        if (qp.is_stalled && was->oldest_send->was_refused) {
            qp.queues.oldest_send->was_refused = true;  // the flag is off during each retry
        }
    }
    process.has_moved |= before.qps.size() != after.qps.size();
}

void add_cqs(Process& process, const broker::Snapshot& before, const broker::Snapshot& after) {
    using broker::CqReport;
    using broker::SrqReport;
    const Index<const CqReport, std::uint32_t> old_cqs(before.cqs, &CqReport::handle);
    for (const CqReport& report : after.cqs) {
        Cq& cq = process.cqs.emplace_back(Cq{report});
        const CqReport* old = old_cqs.find(cq.handle);
        cq.was_polled = old != nullptr && old->polls_seen != cq.polls_seen;
        cq.was_signalled = old == nullptr || old->events != cq.events ||
                           old->unread_events != cq.unread_events || old->armed != cq.armed;
        cq.has_moved = cq.was_signalled || old->entries != cq.entries;
        cq.had_entries = old != nullptr && old->entries > 0 && cq.entries > 0;
    }

    const Index<const SrqReport, std::uint32_t> old_srqs(before.srqs, &SrqReport::handle);
    const Index<Cq, std::uint32_t> cqs(process.cqs, &CqReport::handle);
    std::set<std::uint32_t> moved_srqs;
    for (const SrqReport& srq : after.srqs) {
        const SrqReport* old = old_srqs.find(srq.handle);
        const bool has_moved = old == nullptr || old->receives_taken != srq.receives_taken;
        if (has_moved) {
            moved_srqs.insert(srq.handle);
        }
        if (Cq* cq = cqs.find(srq.cq)) {
            cq->has_moved |= has_moved;
            cq->has_xrc_receives |= srq.receives_posted > 0;
        }
    }
    for (Qp& qp : process.qps) {
        qp.has_moved |= moved_srqs.contains(qp.queues.srq);
    }
}

void add_ids(Process& process, const broker::DeviceReport& device, const ProcessStatus& before,
             const ProcessStatus& after) {
    std::set<decltype(identity_of({}))> old;
    for (const CmIdReport& id : before.cm_ids) {
        old.insert(identity_of(id));
    }
    for (const CmIdReport& id : after.cm_ids) {
        process.ids.push_back({id, &process, &device, old.contains(identity_of(id))});
        process.has_moved |= !process.ids.back().has_stayed;
    }
}

// An event loop with a timeout may be awake at the second look. The first one then counts.
void add_threads(Process& process, const broker::Snapshot& before, const broker::Snapshot& after) {
    const Index<const ThreadWait, std::int32_t> old(before.threads, &ThreadWait::thread);
    for (const ThreadWait& now : after.threads) {
        const ThreadWait* then = old.find(now.thread);
        const bool was_in_loop =
            then != nullptr && then->has_timeout && now.kind == ThreadWait::Kind::running;
        Wait& wait = process.waits.emplace_back(Wait{was_in_loop ? *then : now});
        if (then == nullptr || then->awaited_call != wait.awaited_call) {
            wait.awaited_call.clear();
        }
    }
}

// An rdma_cm channel has a descriptor for each of its process's devices.
void add_channels(Process& process, const broker::Snapshot& snapshot) {
    const Index<Channel, cm::ChannelId> known(process.channels, &broker::ChannelReport::cm_channel);
    for (const broker::ChannelReport& report : snapshot.channels) {
        if (report.descriptors.empty()) {
            continue;
        }
        if (Channel* same =
                report.kind == Channel::Kind::cm ? known.find(report.cm_channel) : nullptr) {
            same->descriptors.push_back(report.descriptors.front());
        } else {
            process.channels.push_back({report});
        }
    }
}

void add_session(Process& process, const broker::DeviceReport& device, const ProcessStatus* before,
                 const ProcessStatus& after) {
    static const ProcessStatus nothing;
    const ProcessStatus& old = before != nullptr ? *before : nothing;
    process.answers &= after.answered;
    process.is_stopped |= !after.answered && after.process.is_stopped;
    add_ids(process, device, old, after);
    if (!after.answered) {
        return;
    }
    process.has_moved |= !old.answered;
    add_qps(process, device, old, after);
    add_cqs(process, old.snapshot, after.snapshot);
    if (process.waits.empty()) {
        add_threads(process, old.snapshot, after.snapshot);
    }
    add_channels(process, after.snapshot);
}

// Returns the channels by each of their descriptors.
std::map<std::int32_t, Channel*> link_queues(Process& process) {
    const Index<Cq, std::uint32_t> cqs(process.cqs, &broker::CqReport::handle);
    for (const Qp& qp : process.qps) {
        for (const auto& [handle, users] : {std::pair(qp.queues.send_cq, &Cq::senders),
                                            std::pair(qp.queues.recv_cq, &Cq::receivers)}) {
            if (Cq* cq = cqs.find(handle)) {
                (cq->*users).push_back(&qp);
                cq->has_moved |= qp.has_moved;
            }
        }
        process.has_moved |= qp.has_moved;
    }
    std::map<std::int32_t, Channel*> channels;
    for (Channel& channel : process.channels) {
        for (const std::int32_t descriptor : channel.descriptors) {
            channels.emplace(descriptor, &channel);
        }
    }
    for (Cq& cq : process.cqs) {
        if (Channel* channel = cq.channel ? find_or_null(channels, *cq.channel) : nullptr) {
            channel->cqs.push_back(&cq);
        }
        process.has_moved |= cq.has_moved;
    }
    const Index<Channel, cm::ChannelId> cm_channels(process.channels,
                                                    &broker::ChannelReport::cm_channel);
    for (CmId& id : process.ids) {
        if (Channel* channel = cm_channels.find(id.channel)) {
            channel->ids.push_back(&id);
        }
    }
    return channels;
}

void link_channel(Process& process, Wait& wait, const Channel& channel) {
    wait.channels.push_back(&channel);
    for (Cq* cq : channel.cqs) {
        cq->is_awaited = true;
    }
    for (CmId* id : channel.ids) {
        id->is_awaited = true;
        process.serves |= id->state == CmIdReport::State::listening;
    }
}

void link_waits(Process& process, const std::map<std::int32_t, Channel*>& channels) {
    for (Cq& cq : process.cqs) {
        if (cq.was_polled) {
            auto wait = std::ranges::find(process.waits, cq.poller, &Wait::thread);
            if (wait == process.waits.end()) {
                wait = process.waits.insert(wait, Wait{{.thread = cq.poller}});
            }
            wait->polled.push_back(&cq);
            cq.is_awaited = true;
        }
    }
    for (Wait& wait : process.waits) {
        for (const std::int32_t descriptor : wait.descriptors) {
            const Channel* channel = find_or_null(channels, descriptor);
            const bool is_of_other_device = channel != nullptr && channel->has_sources &&
                                            channel->kind == Channel::Kind::completion &&
                                            channel->cqs.empty();
            if (channel == nullptr || is_of_other_device) {
                wait.foreign.push_back(descriptor);
            } else if (std::ranges::count(wait.channels, channel) == 0) {
                link_channel(process, wait, *channel);
            }
        }
    }
    process.is_main_independent = process.waits.empty() || process.waits.front().is_independent();
    process.is_self_contained = !process.has_moved && !process.is_main_independent &&
                                std::ranges::none_of(process.waits, &Wait::is_independent);
}

using End = std::pair<Gid, std::uint16_t>;

End end_of(const cm::SocketAddress& address) {
    return {address.is_wildcard() ? Gid{} : address.ip, address.port};
}

// Finds the far end of a connection on one device.
struct Directory {
    std::map<Block, Process*> owners;
    std::map<Qpn, Qp*> qps;
    std::map<End, const CmId*> listeners;
    std::map<std::pair<End, End>, const CmId*> connections;  // by local and remote end
};
using Directories = std::map<const broker::DeviceReport*, Directory>;

void enter(Process& process, Directories& directories) {
    for (Qp& qp : process.qps) {
        directories[qp.device].qps[qp.number] = &qp;
    }
    for (const CmId& id : process.ids) {
        Directory& directory = directories[id.device];
        if (id.state == CmIdReport::State::listening) {
            directory.listeners[end_of(id.local)] = &id;
        } else if (id.state >= CmIdReport::State::connecting) {
            directory.connections[{end_of(id.local), end_of(id.remote)}] = &id;
        }
    }
}

// Devices share their loopback addresses, and two clusters may share any. So the sender's own
// device comes first, and then those of its command.
const Directory* find_directory(const Directories& directories, const broker::DeviceReport* own,
                                const Gid& source, const Gid& destination) {
    if (source == destination || own->port.index_of(destination)) {
        return &directories.at(own);
    }
    const Directory* found = nullptr;
    for (const auto& [device, directory] : directories) {
        if (device->port.index_of(destination) &&
            (found == nullptr ||
             cli::common_instance_of(device->options) == cli::common_instance_of(own->options))) {
            found = &directory;
        }
    }
    return found;
}

void link_datagram_peers(Qp& qp, const Directories& directories) {
    for (const broker::DestinationReport& destination : qp.queues.destinations) {
        const Directory* far =
            destination.gid.is_multicast()
                ? nullptr
                : find_directory(directories, qp.device, destination.source, destination.gid);
        if (far == nullptr) {
            qp.has_unseen_datagram_peer = true;
        } else if (Qp* target = find_or_null(far->qps, destination.qp)) {
            if (target->process != qp.process) {
                qp.datagram_peers.insert(target->process);
                target->datagram_peers.insert(qp.process);
            }
        } else if (const Process* owner = find_or_null(far->owners, destination.qp.block());
                   owner != nullptr && !owner->answers) {
            qp.datagram_peers.insert(owner);
        } else {
            qp.has_unseen_datagram_peer = true;
            qp.missing_destination = &destination;
        }
    }
}

void link_tcp_peers(Process& process, const TcpPeers& tcp_peers,
                    const std::map<std::int32_t, Process*>& by_pid) {
    for (Wait& wait : process.waits) {
        for (const std::int32_t descriptor : wait.foreign) {
            const auto found = tcp_peers.find({process.pid, descriptor});
            const Process* peer =
                found != tcp_peers.end() ? find_or_null(by_pid, found->second) : nullptr;
            if (peer == nullptr || peer == &process) {
                wait.tcp_peers.clear();
                break;
            }
            wait.tcp_peers.insert(peer);
        }
    }
}

void link_peers(Process& process, const Directories& directories) {
    for (Qp& qp : process.qps) {
        link_datagram_peers(qp, directories);
        if (const Directory* far =
                qp.has_peer() ? find_directory(directories, qp.device, qp.local_gid, qp.peer_gid)
                              : nullptr) {
            qp.peer_qp = find_or_null(far->qps, qp.peer);
            qp.peer_process = qp.peer_qp != nullptr ? qp.peer_qp->process
                                                    : find_or_null(far->owners, qp.peer.block());
            // The broker keeps shared XRC targets, and only those that a process holds are listed.
            qp.is_peer_in_sight = qp.peer_qp != nullptr || qp.type != IBV_QPT_XRC_SEND;
        }
    }
    for (CmId& id : process.ids) {
        if (const Directory* far =
                find_directory(directories, id.device, id.local.ip, id.remote.ip)) {
            id.peer = find_or_null(far->connections, {end_of(id.remote), end_of(id.local)});
            const CmId* exact = find_or_null(far->listeners, end_of(id.remote));
            id.listener =
                exact != nullptr ? exact : find_or_null(far->listeners, {Gid{}, id.remote.port});
        }
    }
}

}  // namespace

bool Cq::expects_receives() const {
    return has_xrc_receives ||
           std::ranges::any_of(receivers, [](const Qp* qp) { return qp->receives_posted > 0; });
}

bool Cq::expects_sends() const {
    return std::ranges::any_of(senders, [](const Qp* qp) { return qp->sends_outstanding > 0; });
}

bool Cq::holds_receives() const {
    return std::ranges::any_of(receivers,
                               [](const Qp* qp) { return qp->queues.unpolled_receives > 0; });
}

std::vector<const Cq*> Wait::cqs() const {
    std::vector<const Cq*> all = polled;
    for (const Channel* channel : channels) {
        for (const Cq* cq : channel->cqs) {
            if (std::ranges::count(polled, cq) == 0) {
                all.push_back(cq);
            }
        }
    }
    return all;
}

bool Wait::is_independent() const {
    return is_rdma() ? !foreign.empty() : kind != Kind::futex || has_timeout;
}

std::string Process::name() const {
    return fmt::format("process {} ({})", pid, command);
}

bool Process::has_finding(Certainty at_least) const {
    return std::ranges::any_of(findings,
                               [&](const Finding& each) { return each.certainty >= at_least; });
}

bool Process::computes() const {
    return std::ranges::any_of(waits, [](const Wait& wait) {
        return wait.kind == Wait::Kind::running && !wait.is_rdma();
    });
}

bool Process::is_helper(const Wait& wait) const {
    return wait.is_independent() && !is_main_independent && !waits.front().cqs().empty();
}

Scene join(std::span<const Observation> devices, const TcpPeers& tcp_peers) {
    Scene scene;
    std::map<std::int32_t, Process*> by_pid;
    Directories directories;
    for (const Observation& seen : devices) {
        Directory& directory = directories[&seen.device];
        const auto received = static_cast<std::size_t>(Counter::rcvd_bytes);
        const bool is_receiving =
            seen.device.counters.at(received) != seen.counters_before.at(received);
        std::map<broker::ClientId, const ProcessStatus*> before;
        for (const ProcessStatus& status : seen.before) {
            before[status.process.id] = &status;
        }
        for (const ProcessStatus& status : seen.after) {
            Process*& process = by_pid[status.process.pid];
            if (process == nullptr || status.process.pid == 0) {
                process = &scene.emplace_back(Process{status.process.pid, status.process.command});
            }
            process->is_device_receiving |= is_receiving;
            add_session(*process, seen.device, find_or_null(before, status.process.id), status);
            for (const Block block : status.process.blocks) {
                directory.owners[block] = process;
            }
        }
    }
    for (Process& process : scene) {
        link_waits(process, link_queues(process));
        enter(process, directories);
    }
    for (Process& process : scene) {
        link_peers(process, directories);
        link_tcp_peers(process, tcp_peers, by_pid);
    }
    return scene;
}

}  // namespace urxe::why
