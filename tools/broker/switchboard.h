// The processes of a device: who owns which QP numbers, and what passes between them.
#pragma once

#include "net/shm/allocator.h"
#include "tools/broker/block_table.h"
#include "tools/broker/creation_faults.h"
#include "tools/broker/network.h"
#include "tools/broker/process.h"

namespace urxe::broker {

class Switchboard {
public:
    // `network` is null for a device without UDP. `counters` are the broker's own.
    Switchboard(EventLoop& loop, Network* network, shm::Allocator& segment, Counters& counters);

    // Fills in the descriptors of `opened`. `on_deaf` is called when its events cannot be sent.
    Status add(ClientId id, std::int32_t pid, reply::SessionOpened& opened, Callback on_deaf);
    // Frees all that the process had, keeps its counts, and tells its peers. Returns the ACKs that
    // it may not have sent.
    std::vector<LastAck> remove(ClientId id);
    [[nodiscard]] const Process& process(ClientId id) const { return processes_.at(id); }
    Process* owner_of(Block block);

    Result<BlockGrant> acquire_block(ClientId id, const request::AcquireBlock& request);
    // Gives each shard a socket on a new address.
    Status extend_blocks(const GidEntry& address);

    // With an interface, groups are joined there too.
    void set_multicast_interface(std::uint32_t ifindex);
    Status join(ClientId id, const Gid& group);
    void leave(ClientId id, const Gid& group);
    // To the members of its group. Says whether there are any.
    bool fan_out(const event::Datagram& datagram);

    // A ticket is the id of the client that asks.
    void inquire(ClientId asker, Qpn qp);
    void ask_all_for_reports(ClientId asker);
    void pass_on_reports(ClientId asker, std::span<const QpReport> reports);

    void set_packet_faults(const FaultSpec& spec);
    Status fail_qp(Qpn qp);
    void fail_creation(Kind kind, std::uint64_t nth);
    // Refuses a creation that is to fail.
    Status admit(const Cost& cost);

    void tell_all(const std::function<Event()>& make_event);

    [[nodiscard]] CounterTotals counter_totals() const;
    [[nodiscard]] PerKind<PoolTotals> pool_totals() const;
    [[nodiscard]] std::vector<ProcessReport> describe_processes() const;

private:
    std::vector<LastAck> take_back_blocks(Process& process, std::size_t kept);
    void mark_pages();

    EventLoop& loop_;
    Network* network_;
    shm::Allocator& segment_;
    Counters& counters_;
    std::uint32_t multicast_ifindex_ = 0;
    std::map<ClientId, Process> processes_;
    BlockTable blocks_;
    std::map<Gid, std::set<ClientId>> members_;
    FaultSpec packet_faults_;
    CreationFaults creation_faults_;
};

}  // namespace urxe::broker
