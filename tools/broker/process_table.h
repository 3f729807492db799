// The processes of a device: who owns which QP numbers, and what passes between them.
#pragma once

#include "net/shm/allocator.h"
#include "tools/broker/block_table.h"
#include "tools/broker/creation_faults.h"
#include "tools/broker/process.h"
#include "tools/broker/udp_sockets.h"

namespace urxe::broker {

class ProcessTable {
public:
    // `udp_sockets` is null for a device without UDP. `counters` are the broker's own.
    ProcessTable(EventLoop& loop, UdpSockets* udp_sockets, shm::Allocator& segment,
                 Journal& journal, Groups& groups, Counters& counters, const Profile& profile);

    Result<Process*> add(std::int32_t pid);
    // Brings back the journal's processes, all of them absent.
    Status restore();
    [[nodiscard]] std::vector<ClientId> absentees() const;
    Process* find(ClientId id);
    // Frees all that the process had, keeps its counts, and tells its peers. Returns the ACKs that
    // it may not have sent.
    std::vector<LastAck> remove(ClientId id);
    [[nodiscard]] const Process& process(ClientId id) const { return processes_.at(id); }
    Process* owner_of(Block block);

    // Replaces a share of the same number.
    Result<reply::ShareOpened> open_share(ClientId id, ShareId share, const std::string& path);
    void close_share(ClientId id, ShareId share);
    Status charge(ClientId id, const request::Charge& request);

    Result<BlockGrant> acquire_block(ClientId id, const request::AcquireBlock& request);
    // Gives each shard a socket on a new address.
    Status extend_blocks(const GidEntry& address);

    // With an interface, groups are joined there too.
    void set_multicast_interface(std::uint32_t ifindex);
    Status join(ClientId id, const Gid& group);
    void leave(ClientId id, const Gid& group);
    // To the members of its group. Says whether there are any.
    bool fan_out(const event::Datagram& datagram);

    // A ticket says who asks.
    void ask_all_for_reports(std::uint32_t ticket);
    void pass_on_reports(ClientId asker, std::span<const QpReport> reports);

    void set_packet_faults(const FaultSpec& spec);
    [[nodiscard]] const FaultSpec& packet_faults() const { return packet_faults_; }
    Status fail_qp(Qpn qp);
    void fail_creation(Kind kind, std::uint64_t nth);

    void tell_all(const std::function<Event()>& make_event);

    [[nodiscard]] CounterTotals counter_totals() const;
    [[nodiscard]] PerKind<PoolTotals> pool_totals() const;
    [[nodiscard]] std::vector<ProcessReport> describe_processes() const;

private:
    std::vector<LastAck> take_back_blocks(Process& process, std::size_t kept);
    Result<Process*> insert(ClientId id, std::int32_t pid, Journal::Page page);
    Status restore_shares();
    Status restore_blocks();
    void save_faults();
    [[nodiscard]] bool must_ask() const { return profile_.is_set() || creation_faults_.any(); }
    [[nodiscard]] std::uint64_t count_of(Kind kind) const;

    EventLoop& loop_;
    UdpSockets* udp_;
    shm::Allocator& segment_;
    Journal& journal_;
    Groups& groups_;
    Counters& counters_;
    const Profile& profile_;
    std::uint32_t last_id_ = 0;
    std::uint32_t multicast_ifindex_ = 0;
    std::map<ClientId, Process> processes_;
    BlockTable blocks_;
    std::map<Gid, std::set<ClientId>> members_;
    FaultSpec packet_faults_;
    CreationFaults creation_faults_;
};

}  // namespace urxe::broker
