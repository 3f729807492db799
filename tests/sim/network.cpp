#include "tests/sim/network.h"

#include "rxe/qp.h"
#include "rxe/wire/joiner.h"
#include "rxe/wire/packet.h"
#include "tests/sim/link.h"
#include "tests/sim/must.h"

#include <algorithm>
#include <functional>

namespace urxe::sim {
namespace {

std::optional<Burst> open_packet(const Route& route, Bytes packet) {
    return icrc_for(route, packet.size()).verify(packet, 0) ? wire::decode(packet) : std::nullopt;
}

// Returns how long the packet stays there, unless it is dropped.
std::optional<Duration> enqueue(Bottleneck& port, Time now, std::size_t bytes) {
    if (port.busy_until - now > port.most_queued) {
        ++port.dropped;
        return std::nullopt;
    }
    const std::chrono::duration<double> takes(8 * static_cast<double>(bytes) /
                                              port.bits_per_second);
    port.busy_until = std::max(port.busy_until, now) + std::chrono::duration_cast<Duration>(takes);
    ++port.passed;
    port.total_queueing += port.busy_until - now;
    return port.busy_until - now;
}

void add_to_digest(std::size_t& digest, Time now, const Burst& burst) {
    const Header& header = burst.header;
    digest = std::hash<std::string>()(fmt::format(
        "{} {} {} {} {} {} {} {} {} {} {} {} {} {}", digest, now.time_since_epoch().count(),
        static_cast<int>(header.operation), header.first, header.last, header.solicited,
        header.ack_request, header.syndrome.value(), header.destination, header.psn,
        header.acknowledged, header.msn, header.rkey, burst.payload.size()));
}

}  // namespace

Parcel Parcel::of(const Route& route, const Burst& burst) {
    Parcel parcel{route, burst.header, std::string(burst.payload.size(), '\0')};
    Payload(burst.payload).copy_to(std::as_writable_bytes(std::span(parcel.data)));
    return parcel;
}

Network::Network(Mode mode, std::uint64_t seed) : mode_(mode), dice_(seed) {}
Network::~Network() = default;

Node& Network::add_node() {
    return nodes_.emplace_back(*this, nodes_.size() + 1);
}

std::shared_ptr<Link> Network::make_link(const Gid& destination) {
    return links_.emplace_back(Link::make(mode_, *this, destination));
}

bool Network::step(Time limit) {
    for (Node& node : nodes_) {
        for (Shard* shard : node.device().shards()) {
            shard->timers().set_now(now_);
        }
    }
    bool worked = land_packets();
    for (const auto& link : links_) {
        worked |= link->drain();
    }
    Time next = in_the_air_.empty() ? never : in_the_air_.begin()->first;
    for (Node& node : nodes_) {
        if (!node.is_stopped) {
            worked |= node.work(now_);
            next = std::min(next, node.next_deadline());
        }
    }
    // A process reports after it has sent what it could.
    for (Node& node : nodes_) {
        if (!node.is_stopped) {
            answer_inquiries(node);
        }
    }
    next = worked ? now_ + step_time : std::max(next, now_ + step_time);
    if (next == never || next > limit) {
        return false;
    }
    now_ = next;
    return true;
}

void Network::answer_inquiries(Node& asker) {
    std::erase_if(asker.inquiries, [&](const auto& inquiry) {
        const Qpn qp = inquiry.first;
        const auto owner = std::ranges::find_if(
            nodes_, [&](const Node& node) { return node.owns(qp) && !node.is_dead(); });
        // Within a host, a question does not overtake the packets that left before it.
        const bool is_behind_packets =
            !in_the_air_.empty() && in_the_air_.begin()->first <= inquiry.second + weather.latency;
        if (is_behind_packets || (owner != nodes_.end() && owner->is_stopped)) {
            return false;
        }
        QpReport report =
            owner != nodes_.end() ? owner->device().report(qp) : QpReport{.number = qp};
        report.asked_at = inquiry.second.time_since_epoch();
        for (Shard* shard : asker.device().shards()) {
            shard->inquiries().learn(report);
        }
        return true;
    });
}

void Network::kill(Node& node) {
    const std::vector<LastAck> acks = node.kill();
    run_for(weather.latency + step_time);
    for (const LastAck& ack : acks) {
        deliver(ack.route, {ack.header});
    }
}

void Network::run_for(Duration time) {
    const Time end = now_ + time;
    while (step(end)) {
    }
    now_ = end;
}

void Network::settle() {
    for (const Time end = now_ + 1h; step();) {
        expect(now_ < end, "the network does not come to rest");
    }
}

void Network::launch(Route route, std::string packet) {
    const auto late = [this] { return Duration(dice_.below(weather.lateness.count())); };
    Time due = now_ + weather.latency;
    if (dice_.chance(weather.loss)) {
        return;
    }
    bool is_marked = dice_.chance(weather.mark);
    if (const auto found = bottlenecks.find(route.destination); found != bottlenecks.end()) {
        const std::optional<Duration> queueing = enqueue(found->second, now_, packet.size());
        if (!queueing) {
            return;
        }
        is_marked |= *queueing >= found->second.marks_from;
        due += *queueing;
    }
    if (is_marked && route.ecn() != 0) {
        route.set_ecn(Route::ecn_marked);
    }
    if (dice_.chance(weather.repeat)) {
        in_the_air_.emplace(due + late(), Packet{route, packet});
    }
    if (dice_.chance(weather.corrupt)) {
        char& victim = packet[dice_.below(packet.size())];
        victim = static_cast<char>(victim ^ (1 + dice_.below(255)));
    }
    const auto added = in_the_air_.emplace(dice_.chance(weather.reorder) ? due + late() : due,
                                           Packet{route, std::move(packet)});
    if (dice_.chance(weather.swap)) {
        const auto before =
            std::find_if(std::make_reverse_iterator(added), in_the_air_.rend(),
                         [&](const auto& other) { return other.second.route == route; });
        if (before != in_the_air_.rend() && before->first > now_) {
            std::swap(before->second, added->second);
        }
    }
}

bool Network::land_packets() {
    const auto end = in_the_air_.upper_bound(now_);
    std::map<Gid, std::size_t> buffered;
    wire::Joiner joiner;
    Route route;
    for (auto each = in_the_air_.begin(); each != end; ++each) {
        const Packet& packet = each->second;
        if ((buffered[packet.route.destination] += packet.bytes.size()) > weather.receive_buffer) {
            ++overflows;
            if (Node* node = node_at(packet.route.destination)) {
                ++node->overflows;
            }
            continue;
        }
        const auto burst = open_packet(packet.route, std::as_bytes(std::span(packet.bytes)));
        if (!burst || (loses && loses(burst->header))) {
            continue;
        }
        if (joiner.empty() || packet.route != route || !joiner.add(*burst)) {
            if (!joiner.empty()) {
                deliver(route, joiner.take());
            }
            route = packet.route;
            joiner.add(*burst);
        }
    }
    if (!joiner.empty()) {
        deliver(route, joiner.take());
    }
    // What the nodes sent meanwhile is due later.
    in_the_air_.erase(in_the_air_.begin(), in_the_air_.upper_bound(now_));
    return !buffered.empty();
}

void Network::deliver(const Route& route, const Burst& burst) {
    if (mode_ != Mode::packets && loses && loses(burst.header)) {
        return;
    }
    if (digest) {
        add_to_digest(*digest, now_, burst);
    }
    bool is_known = false;
    for (Node& node : nodes_) {
        if (node.has_address(route.destination)) {
            is_known = true;
            Qp* qp = node.device().find<Qp>(burst.header.destination.value());
            if (node.is_stopped) {
                ++node.overflows;
            } else if (const auto plain = PlainPacket::of(burst); plain && qp != nullptr) {
                qp->shard().receive_plain(route, *plain);
            } else {
                node.device().receive(route, burst);
            }
        }
    }
    if (!is_known) {
        strays.push_back(Parcel::of(route, burst));
    }
}

Node* Network::node_at(const Gid& address) {
    const auto found =
        std::ranges::find_if(nodes_, [&](const Node& node) { return node.has_address(address); });
    return found != nodes_.end() ? &*found : nullptr;
}

bool Network::is_stopped(const Gid& address) {
    const Node* node = node_at(address);
    return node != nullptr && node->is_stopped && !node->is_dead();
}

}  // namespace urxe::sim
