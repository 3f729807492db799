// The device-wide half of rdma_cm: the port spaces, the CM agent, and the way from it to the IDs.
#pragma once

#include "rxe/cm/agent.h"
#include "tools/broker/cm/adapter.h"
#include "tools/broker/cm/changes.h"
#include "tools/broker/cm/port_table.h"

#include <optional>
#include <random>

namespace urxe::cm {

// Must outlive its IDs.
class Manager {
public:
    Manager(Adapter& adapter, Counters& counters, std::uint32_t seed);

    void receive(const Route& route, Bytes mad);
    // Runs timers, hands the agent's events to their IDs, and sends. Call it after any other.
    void advance();
    [[nodiscard]] Time deadline() const { return agent_.deadline(); }
    // The process whose connection sends this MAD, if it still has the ID.
    [[nodiscard]] std::optional<std::uint32_t> sender_of(Bytes mad) const;

    // For the IDs.
    [[nodiscard]] const Adapter& adapter() const { return *adapter_; }
    Agent& agent() { return agent_; }
    Changes& changes() { return changes_; }
    PortTable& ports() { return ports_; }
    Psn random_psn() { return Psn(static_cast<std::uint32_t>(random_())); }
    void adopt(CommId connection, Id& id) { ids_.emplace(connection, &id); }
    void release(CommId connection);
    // The address and port of each server, once for each ID that it has accepted. The port space is
    // left out: a server may agree on datagrams over a connection with the same port number.
    using Servers = std::multiset<std::pair<Gid, std::uint16_t>>;
    Servers& servers() { return servers_; }

private:
    void dispatch(const Event& event);
    void admit(const Event& event, const Req& req);
    void admit(const Event& event, const SidrReq& req);

    // A request's listener and its IP header, if it has both.
    struct Match {
        Id* listener = nullptr;
        IpHeader header;
    };
    [[nodiscard]] Match match(const Route& back, std::uint64_t service_id,
                              Bytes private_data) const;
    [[nodiscard]] bool awaits_listener(std::uint64_t service_id) const;

    Adapter* adapter_;
    Counters* counters_;
    std::minstd_rand random_;
    Agent agent_;
    PortTable ports_;
    std::unordered_map<CommId, Id*> ids_;
    Servers servers_;
    Changes changes_;
};

}  // namespace urxe::cm
