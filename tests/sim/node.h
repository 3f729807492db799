// One host on the simulated network: a device, an open context, and a record of what they report.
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

class Link;
class Network;

inline constexpr std::uint8_t ipv4_gid = 0;
inline constexpr std::uint8_t ipv6_gid = 1;

// The address that node `number` has at `gid_index`, whether or not there is such a node.
Gid gid_of(unsigned number, std::uint8_t gid_index = ipv4_gid);

class Node final : public Host, public EventSink {
public:
    Node(Network& network, unsigned number);

    [[nodiscard]] unsigned number() const { return number_; }
    Device& device() { return device_; }
    Context& context() { return context_; }
    Pd& pd() { return pd_; }
    [[nodiscard]] std::uint64_t count(Counter counter) const { return counters_[counter]; }
    [[nodiscard]] std::uint64_t live(Kind kind) const {
        return usage_[index_of(kind)].active_objects.value();
    }
    [[nodiscard]] bool has_address(const Gid& gid) const;

    // Does what an engine does when it has taken in what arrived. Says whether it sent anything.
    bool work(Time now);
    // Whether its windows are empty, and nothing waits for a turn, for room or for a deadline.
    [[nodiscard]] bool is_at_rest();

    Memory& memory() override { return memory_; }
    Result<Block> acquire_block() override;
    Status check_route(const Route& /*route*/) override { return {}; }
    Result<std::shared_ptr<Path>> path_to(const Route& route, Qpn destination) override;
    void flush() override;
    Status join(const Gid& group) override;
    void leave(const Gid& group) override { groups.erase(group); }
    void inquire(Qpn qp) override { inquiries.push_back(qp); }
    void explain(std::string_view line) override { explanations.append(line) += '\n'; }
    Time timestamp() override;

    void completion_event(Cq& /*cq*/) override { ++completion_events; }
    void async_event(ibv_event_type type, Object* /*object*/) override { events.push_back(type); }

    // What the device has reported.
    std::string explanations;
    std::vector<ibv_event_type> events;
    unsigned completion_events = 0;
    std::vector<Qpn> inquiries;
    std::set<Gid> groups;

    std::shared_ptr<CountingAccount> account = std::make_shared<CountingAccount>();
    bool refuses = false;     // blocks, paths and groups
    bool is_stopped = false;  // as in a debugger

private:
    Network& network_;
    unsigned number_;
    Memory memory_;
    Counters counters_;
    PerKind<PoolUsage> usage_;
    std::map<Gid, std::shared_ptr<Link>> links_;
    Device device_;
    Context& context_;
    Pd& pd_;
};

}  // namespace urxe::sim
