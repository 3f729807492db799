#include "tools/broker/process_table.h"

#include "net/os/files.h"
#include "net/os/log.h"
#include "tools/broker/records.h"

#include <sys/socket.h>

#include <random>

namespace urxe::broker {
namespace {

std::string command_of(std::int32_t pid) {
    const std::string text = read_file(fmt::format("/proc/{}/comm", pid)).value_or("");
    return text.substr(0, text.find('\n'));
}

bool is_stopped(std::int32_t pid) {
    const std::string text = read_file(fmt::format("/proc/{}/status", pid)).value_or("");
    return text.find("\nState:\tT") != std::string::npos ||
           text.find("\nState:\tt") != std::string::npos;
}

}  // namespace

ProcessTable::ProcessTable(EventLoop& loop, UdpSockets* udp_sockets, shm::Allocator& segment,
                           Journal& journal, Groups& groups, Counters& counters,
                           const Profile& profile)
    : loop_(loop),
      udp_(udp_sockets),
      segment_(segment),
      journal_(journal),
      groups_(groups),
      counters_(counters),
      profile_(profile),
      blocks_(std::random_device()()) {}

Result<Process*> ProcessTable::add(std::int32_t pid) {
    Result<Journal::Page> page = journal_.allocate(sizeof(ProcessPage));
    URXE_TRY(page);
    Result<Process*> process = insert(ClientId{last_id_ + 1}, pid, std::move(*page));
    URXE_TRY(process);
    journal_.put(Table::processes, 0, ++last_id_);
    journal_.put(Table::processes, last_id_, record::Process{(*process)->page.offset});
    return process;
}

Result<Process*> ProcessTable::insert(ClientId id, std::int32_t pid, Journal::Page page) {
    std::array<int, 2> ends{};
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0) {
        return fail_errno("the broker cannot take another process");
    }
    Process& process = processes_[id] = {
        id, pid, std::move(page), std::make_unique<Mailbox>(loop_, Fd(ends[1])), Fd(ends[0])};
    if (!packet_faults_.is_harmless()) {
        process.tell(event::PacketFaults{packet_faults_});
    }
    process.page.mapping.as<ProcessPage>().must_ask = must_ask();
    return &process;
}

Process* ProcessTable::find(ClientId id) {
    const auto found = processes_.find(id);
    return found == processes_.end() ? nullptr : &found->second;
}

std::vector<ClientId> ProcessTable::absentees() const {
    std::vector<ClientId> absent;
    for (const auto& [id, process] : processes_) {
        if (process.unclaimed_events) {
            absent.push_back(id);
        }
    }
    return absent;
}

Result<reply::ShareOpened> ProcessTable::open_share(ClientId id, ShareId share,
                                                    const std::string& path) {
    close_share(id, share);
    auto opened = journal_.allocate(sizeof(Tally)).and_then([&](Journal::Page&& tally) {
        return groups_.open_share(path, std::move(tally));
    });
    URXE_TRY(opened);
    const std::uint64_t tally = (*opened)->tally().offset;
    processes_.at(id).shares[share] = std::move(*opened);
    journal_.put(Table::shares, record::share_key(id, share), record::Share{path, tally});
    return reply::ShareOpened{tally};
}

void ProcessTable::close_share(ClientId id, ShareId share) {
    if (auto entry = processes_.at(id).shares.extract(share)) {
        const std::uint64_t tally = entry.mapped()->tally().offset;
        entry = {};  // which reads the tally for the last time
        journal_.erase(Table::shares, record::share_key(id, share));
        journal_.discard(tally, sizeof(Tally));
    }
}

Status ProcessTable::charge(ClientId id, const request::Charge& request) {
    const auto& shares = processes_.at(id).shares;
    const auto share = shares.find(request.share);
    if (share == shares.end()) {
        return fail(EBADF, "the account is not open");
    }
    if (creation_faults_.any()) {
        Status admitted = creation_faults_.admit(request.cost);
        save_faults();
        URXE_TRY(admitted);
    }
    // `join` has counted a group, which is one for all of its processes.
    if (const Cost& cost = request.cost;
        profile_.is_set() && cost.objects != 0 && cost.kind != Kind::mc_grp &&
        !share->second->counts().has_granted(request.serial_in_share)) {
        URXE_TRY(profile_.check_room(cost.kind, count_of(cost.kind)));
    }
    return share->second->charge(request.cost, request.serial_in_share);
}

// From the tallies where they have the kind, since a pool counts an object only after its charge.
std::uint64_t ProcessTable::count_of(Kind kind) const {
    const std::optional<std::size_t> key = find_limit_key(info(kind).name);
    if (!key) {
        return pool_totals()[index_of(kind)].active_objects;
    }
    std::uint64_t count = 0;
    for (const auto& [id, process] : processes_) {
        for (const auto& [number, share] : process.shares) {
            count += share->counts().held(*key);
        }
    }
    return count;
}

std::vector<LastAck> ProcessTable::remove(ClientId id) {
    Process& process = processes_.at(id);
    while (!process.groups.empty()) {
        leave(id, Gid(*process.groups.begin()));
    }
    while (!process.shares.empty()) {
        close_share(id, process.shares.begin()->first);
    }
    std::vector<LastAck> acks = take_back_blocks(process, 0);
    for (const ProcessPage::Shard& shard : process.counts().used_shards()) {
        for (const CounterInfo& row : counter_table) {
            counters_.add(row.counter, shard.counters[row.counter]);
        }
    }
    journal_.erase(Table::processes, id);
    journal_.erase(Table::last_replies, id);
    journal_.discard(process.page.offset, sizeof(ProcessPage));
    processes_.erase(id);
    return acks;
}

std::vector<LastAck> ProcessTable::take_back_blocks(Process& process, std::size_t kept) {
    std::vector<LastAck> acks;
    for (; process.blocks.size() > kept; process.blocks.pop_back()) {
        const Block block = process.blocks.back();
        if (udp_ != nullptr) {
            udp_->release(block);
        }
        blocks_.erase(block);
        journal_.erase(Table::blocks, block);
        std::ranges::copy(segment_.retire(block), std::back_inserter(acks));
    }
    return acks;
}

Result<BlockGrant> ProcessTable::acquire_block(ClientId id, const request::AcquireBlock& request) {
    take_back_blocks(processes_.at(id), request.received);
    if (const auto* first = request.shard ? blocks_.find(*request.shard) : nullptr;
        request.shard &&
        (first == nullptr || first->process != id || first->shard != *request.shard)) {
        return fail(EINVAL, "the process has no such shard");
    }
    const std::optional<Block> block = blocks_.next_free(udp_ != nullptr && !request.shard);
    if (!block) {
        return fail(ENOMEM, "all {} blocks of QP numbers are in use, by {} processes",
                    blocks_.owners().size(), processes_.size());
    }
    const Block shard = request.shard.value_or(*block);
    URXE_TRY(segment_.assign(*block, shard));
    BlockGrant grant{.block = *block};
    if (udp_ != nullptr) {
        Result<std::vector<BlockSocket>> sockets = udp_->assign(*block, shard);
        if (!sockets) {
            segment_.retire(*block);
            return Failure(std::move(sockets.error()));
        }
        grant.sockets = std::move(*sockets);
    }
    blocks_.insert(*block, {id, shard});
    std::vector<Block>& owned = processes_.at(id).blocks;
    journal_.put(Table::blocks, *block,
                 record::BlockOwner{{id, shard}, static_cast<std::uint32_t>(owned.size())});
    owned.push_back(*block);
    return grant;
}

Status ProcessTable::extend_blocks(const GidEntry& address) {
    udp::PortGroup& group = udp_->port_group(address.gid);
    for (const auto& [block, owner] : blocks_.owners()) {
        if (owner.shard == block) {
            Result<Fd> socket = group.assign(block);
            URXE_TRY(socket);
            processes_.at(owner.process)
                .tell(event::SocketAdded{{block, address, std::move(*socket)}});
        }
    }
    for (const auto& [block, owner] : blocks_.owners()) {
        if (owner.shard != block) {
            URXE_TRY(group.assign_beside(block, owner.shard));
        }
    }
    return {};
}

void ProcessTable::set_multicast_interface(std::uint32_t ifindex) {
    if (std::exchange(multicast_ifindex_, ifindex) == ifindex || ifindex == 0) {
        return;
    }
    for (const auto& [group, members] : members_) {
        if (const Status joined = udp_->join(group, ifindex); !joined) {
            log::warn("{}", joined.error().reason);
        }
    }
}

Status ProcessTable::join(ClientId id, const Gid& group) {
    Process& process = processes_.at(id);
    if (!group.is_multicast()) {
        return fail(EINVAL, "{} is not a multicast address", group);
    }
    if (!process.groups.contains(group) && process.groups.size() == info(Kind::mc_grp).limit) {
        return fail(ENOMEM, "a process can join {} multicast groups", process.groups.size());
    }
    if (!members_.contains(group)) {
        URXE_TRY(profile_.check_room(Kind::mc_grp, members_.size()));
    }
    if (multicast_ifindex_ != 0 && !members_.contains(group)) {
        URXE_TRY(udp_->join(group, multicast_ifindex_));
    }
    members_[group].insert(id);
    process.groups.insert(group);
    return {};
}

void ProcessTable::leave(ClientId id, const Gid& group) {
    if (processes_.at(id).groups.erase(group) == 0) {
        return;
    }
    members_[group].erase(id);
    if (members_[group].empty()) {
        members_.erase(group);
        if (udp_ != nullptr) {
            udp_->leave(group);
        }
    }
}

bool ProcessTable::fan_out(const event::Datagram& datagram) {
    const auto members = members_.find(datagram.route.destination);
    if (members == members_.end()) {
        return false;
    }
    for (const ClientId id : members->second) {
        if (const Process& member = processes_.at(id); member.events->should_drop_packets()) {
            counters_.add(Counter::drop_link_full);
        } else {
            member.tell(datagram);
        }
    }
    return true;
}

void ProcessTable::ask_all_for_reports(std::uint32_t ticket) {
    for (const auto& [id, process] : processes_) {
        if (!process.events->is_congested()) {
            process.tell(event::ReportWanted{ticket, std::nullopt});
        }
    }
}

void ProcessTable::pass_on_reports(ClientId asker, std::span<const QpReport> reports) {
    const Process& process = processes_.at(asker);
    for (const QpReport& report : reports) {
        if (!process.events->is_congested()) {
            process.tell(event::Reported{report});
        }
    }
}

void ProcessTable::set_packet_faults(const FaultSpec& spec) {
    packet_faults_ = spec;
    save_faults();
    tell_all([&] { return event::PacketFaults{spec}; });
}

Status ProcessTable::fail_qp(Qpn qp) {
    const Process* owner = owner_of(qp.block());
    if (owner == nullptr) {
        return fail(ENOENT, "no process has QP {}", qp);
    }
    owner->tell(event::QpFault{qp});
    return {};
}

void ProcessTable::fail_creation(Kind kind, std::uint64_t nth) {
    creation_faults_.set(kind, nth);
    save_faults();
}

void ProcessTable::save_faults() {
    journal_.put(Table::faults, 0, record::Faults{packet_faults_, creation_faults_});
    for (auto& [id, process] : processes_) {
        process.page.mapping.as<ProcessPage>().must_ask = must_ask();
    }
}

void ProcessTable::tell_all(const std::function<Event()>& make_event) {
    for (const auto& [id, process] : processes_) {
        process.tell(make_event());
    }
}

CounterTotals ProcessTable::counter_totals() const {
    CounterTotals totals{};
    const auto add = [&](const Counters& counters) {
        for (std::size_t i = 0; i < totals.size(); ++i) {
            totals[i] += counters[counter_table[i].counter];
        }
    };
    add(counters_);
    for (const auto& [id, process] : processes_) {
        for (const ProcessPage::Shard& shard : process.counts().used_shards()) {
            add(shard.counters);
        }
    }
    return totals;
}

PerKind<PoolTotals> ProcessTable::pool_totals() const {
    PerKind<PoolTotals> totals{};
    for (const auto& [id, process] : processes_) {
        for (std::size_t kind = 0; kind < totals.size(); ++kind) {
            const PoolUsage& pool = process.counts().pools[kind];
            PoolTotals& total = totals[kind];
            total.active_objects += pool.active_objects.value();
            total.objects += pool.slabs.value() * pool.objects_per_slab.value();
            total.active_slabs += pool.active_slabs.value();
            total.slabs += pool.slabs.value();
            total.object_size = std::max(total.object_size, pool.object_size.value());
            total.objects_per_slab =
                std::max(total.objects_per_slab, pool.objects_per_slab.value());
            total.pages_per_slab = std::max(total.pages_per_slab, pool.pages_per_slab.value());
        }
    }
    return totals;
}

std::vector<ProcessReport> ProcessTable::describe_processes() const {
    std::vector<ProcessReport> reports;
    for (const auto& [id, process] : processes_) {
        ProcessReport report{.id = id,
                             .pid = process.pid,
                             .command = command_of(process.pid),
                             .blocks = process.blocks,
                             .is_stopped = is_stopped(process.pid)};
        std::ranges::transform(process.counts().pools, report.objects.begin(),
                               [](const PoolUsage& pool) { return pool.active_objects.value(); });
        reports.push_back(std::move(report));
    }
    return reports;
}

Process* ProcessTable::owner_of(Block block) {
    const BlockTable::Owner* owner = blocks_.find(block);
    return owner == nullptr ? nullptr : &processes_.at(owner->process);
}

}  // namespace urxe::broker
