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

class Node::ShardLinks final : public Links {
public:
    ShardLinks(Node& node, std::size_t index)
        : node_(node), shard(node.device_, index, *this, counters_) {}

    Result<Block> acquire_block(std::size_t nth) override {
        if (nth == blocks.size()) {
            if (node_.refuses) {
                return fail(ENOSPC, "no block is left");
            }
            blocks.push_back(node_.network_.next_block());
        }
        return blocks[nth];
    }
    OwedAck& owed_ack(Qpn qp) override { return owed[qp]; }
    AckEpoch& ack_epoch() override { return epoch_; }

    Result<std::shared_ptr<Path>> path_to(const Route& route, Qpn /*destination*/) override {
        if (node_.refuses) {
            return fail(ENETUNREACH, "no path leads to {}", route.destination);
        }
        std::shared_ptr<Link>& link = links[route.destination];
        if (!link) {
            link = node_.network_.make_link(route.destination);
        }
        return link;
    }
    void flush() override {
        for (auto& [destination, link] : links) {
            link->flush();
        }
    }
    [[nodiscard]] bool is_holding() const override { return false; }
    [[nodiscard]] std::uint32_t overflows() const override { return node_.overflows; }

    [[nodiscard]] bool is_on_device(const Gid& address) const override {
        return node_.network_.is_one_device || node_.has_address(address);
    }
    void inquire(Qpn qp, Time now) override { node_.inquiries[qp] = now; }
    void explain(std::string_view line) override { node_.explanations.append(line) += '\n'; }
    Time timestamp() override { return node_.network_.now(); }

private:
    Node& node_;
    Counters counters_;
    AckEpoch epoch_ = 1;

public:
    Shard shard;
    std::vector<Block> blocks;
    std::map<Qpn, OwedAck> owed;
    std::map<Gid, std::shared_ptr<Link>> links;
};

Node::Node(Network& network, unsigned number)
    : network_(network),
      number_(number),
      device_(*this, {.gids = {{gid_of(number, ipv4_gid)}, {gid_of(number, ipv6_gid)}}}, usage_,
              number),
      context_(must(device_.open(account, *this))),
      pd_(must(device_.make_pd(context_))) {
    must(device_.first_shard());
}

Node::~Node() = default;

Result<Shard*> Node::add_shard(std::size_t index) {
    Shard& made = shards_.emplace_back(std::make_unique<ShardLinks>(*this, index))->shard;
    if (!network_.goes_straight) {
        made.keep_to_general_path();
    }
    return &made;
}

bool Node::has_address(const Gid& gid) const {
    return device_.port().index_of(gid) || groups.contains(gid);
}

bool Node::owns(Qpn qp) const {
    return std::ranges::any_of(shards_, [&](const auto& each) {
        return std::ranges::count(each->blocks, qp.block()) > 0;
    });
}

bool Node::work(Time now) {
    const std::uint64_t sent = count(Counter::sent_pkts);
    bool worked = false;
    for (Shard* each : device_.shards()) {
        each->timers().tick(now);
        if (!network_.holds_acks) {
            each->scheduler().release_all();
        }
        worked |= each->transmit() || each->scheduler().has_ready();
        each->confirm_acks();
    }
    return worked || count(Counter::sent_pkts) > sent;
}

Time Node::next_deadline() const {
    Time next = never;
    for (Shard* each : device_.shards()) {
        next = std::min(next, each->timers().next_deadline());
    }
    return next;
}

bool Node::is_at_rest() const {
    return next_deadline() == never && std::ranges::all_of(shards_, [](const auto& each) {
               const Scheduler& scheduler = each->shard.scheduler();
               return !scheduler.has_ready() && !scheduler.has_waiting() && !scheduler.has_held() &&
                      std::ranges::all_of(each->links, [](auto& link) {
                          return link.second->window().in_flight() == 0 &&
                                 link.second->window().long_reads() == 0;
                      });
           });
}

std::vector<LastAck> Node::kill() {
    is_stopped = is_dead_ = true;
    std::vector<LastAck> acks;
    for (const auto& each : shards_) {
        for (const auto& [qp, owed] : each->owed) {
            if (const std::optional<LastAck> ack = owed.if_unsent(qp, each->ack_epoch())) {
                acks.push_back(*ack);
            }
        }
    }
    return acks;
}

Status Node::join(const Gid& group) {
    if (refuses) {
        return fail(ENOBUFS, "the host cannot join {}", group);
    }
    groups.insert(group);
    return {};
}

}  // namespace urxe::sim
