#include "tests/sim/node.h"

#include "tests/sim/link.h"
#include "tests/sim/must.h"

namespace urxe::sim {

Gid gid_of(unsigned number, std::uint8_t gid_index) {
    const auto last = static_cast<std::uint8_t>(number);
    return gid_index == ipv4_gid
               ? Gid::from_ipv4(std::array<std::uint8_t, 4>{192, 0, 2, last})
               : Gid{{0x20, 0x01, 0x0d, 0xb8, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, last}};
}

Node::Node(Network& network, unsigned number)
    : network_(network),
      number_(number),
      device_(*this, {.gids = {{gid_of(number, ipv4_gid)}, {gid_of(number, ipv6_gid)}}}, counters_,
              usage_, number),
      context_(must(device_.open(account, *this))),
      pd_(must(device_.make_pd(context_))) {}

bool Node::has_address(const Gid& gid) const {
    return device_.port().index_of(gid) || groups.contains(gid);
}

bool Node::work(Time now) {
    const std::uint64_t sent = count(Counter::sent_pkts);
    device_.timers().tick(now);
    if (!network_.holds_acks) {
        device_.scheduler().release_all();
    }
    return device_.transmit() || device_.scheduler().has_ready() ||
           count(Counter::sent_pkts) > sent;
}

bool Node::is_at_rest() {
    const Scheduler& scheduler = device_.scheduler();
    return !scheduler.has_ready() && !scheduler.has_waiting() && !scheduler.has_held() &&
           device_.timers().next_deadline() == never && std::ranges::all_of(links_, [](auto& link) {
               return link.second->window().in_flight() == 0;
           });
}

Result<Block> Node::acquire_block() {
    if (refuses) {
        return fail(ENOSPC, "no block is left");
    }
    return network_.next_block();
}

Result<std::shared_ptr<Path>> Node::path_to(const Route& route, Qpn /*destination*/) {
    if (refuses) {
        return fail(ENETUNREACH, "no path leads to {}", route.destination);
    }
    std::shared_ptr<Link>& link = links_[route.destination];
    if (!link) {
        link = network_.make_link(route.destination);
    }
    return link;
}

void Node::flush() {
    for (auto& [destination, link] : links_) {
        link->flush();
    }
}

Status Node::join(const Gid& group) {
    if (refuses) {
        return fail(ENOBUFS, "the host cannot join {}", group);
    }
    groups.insert(group);
    return {};
}

Time Node::timestamp() {
    return network_.now();
}

}  // namespace urxe::sim
