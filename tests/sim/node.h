// One process on the simulated network: a device, an open context, and a record of what they
// report.
#pragma once

#include "rxe/device.h"
#include "rxe/domain.h"
#include "tests/sim/account.h"
#include "tests/sim/memory.h"

#include <map>
#include <set>
#include <string>
#include <vector>

namespace urxe::sim {

class Network;

inline constexpr std::uint8_t ipv4_gid = 0;
inline constexpr std::uint8_t ipv6_gid = 1;

// The address that node `number` has at `gid_index`, whether or not there is such a node.
Gid gid_of(unsigned number, std::uint8_t gid_index = ipv4_gid);

class Node final : public Host, public EventSink {
public:
    Node(Network& network, unsigned number);
    ~Node() override;

    [[nodiscard]] unsigned number() const { return number_; }
    Network& network() { return network_; }
    Device& device() { return device_; }
    Shard& shard() { return *device_.shards().front(); }
    Context& context() { return context_; }
    Pd& pd() { return pd_; }
    [[nodiscard]] std::uint64_t count(Counter counter) const { return device_.count(counter); }
    [[nodiscard]] std::uint64_t live(Kind kind) const {
        return usage_[index_of(kind)].active_objects.value();
    }
    [[nodiscard]] bool has_address(const Gid& gid) const;
    [[nodiscard]] bool owns(Qpn qp) const;

    // Does what an engine does when it has taken in what arrived. Says whether it sent anything.
    bool work(Time now);
    [[nodiscard]] Time next_deadline() const;
    // Whether its windows are empty, and nothing waits for a turn, for room or for a deadline.
    [[nodiscard]] bool is_at_rest() const;
    // As by SIGKILL. Returns the ACKs that a broker would find unsent.
    std::vector<LastAck> kill();
    [[nodiscard]] bool is_dead() const { return is_dead_; }

    Memory& memory() override { return memory_; }
    [[nodiscard]] std::size_t most_shards() const override { return shard_limit; }
    Result<Shard*> add_shard(std::size_t index) override;
    void couple(Shard& one, Shard& other) override { coupled.emplace(one.index(), other.index()); }
    Status check_route(const Route& /*route*/) override { return {}; }
    Status join(const Gid& group) override;
    void leave(const Gid& group) override { groups.erase(group); }

    void completion_event(Cq& /*cq*/) override { ++completion_events; }
    void async_event(ibv_event_type type, Object* /*object*/) override { events.push_back(type); }

    // What the device has reported.
    std::string explanations;
    std::vector<ibv_event_type> events;
    unsigned completion_events = 0;
    std::map<Qpn, Time> inquiries;  // until they are answered
    std::set<Gid> groups;
    std::set<std::pair<std::size_t, std::size_t>> coupled;

    std::shared_ptr<CountingAccount> account = std::make_shared<CountingAccount>();
    std::size_t shard_limit = 1;
    std::uint32_t overflows = 0;  // packets that found its receive buffer full
    bool refuses = false;         // blocks, paths and groups
    bool is_stopped = false;      // as in a debugger

private:
    class ShardLinks;

    Network& network_;
    unsigned number_;
    bool is_dead_ = false;
    Memory memory_;
    PerKind<PoolUsage> usage_;
    std::vector<std::unique_ptr<ShardLinks>> shards_;
    Device device_;
    Context& context_;
    Pd& pd_;
};

}  // namespace urxe::sim
