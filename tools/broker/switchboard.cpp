#include "tools/broker/switchboard.h"

#include "net/os/files.h"
#include "net/os/log.h"

#include <sys/socket.h>

#include <random>

namespace urxe::broker {
namespace {

std::uint32_t ticket_of(ClientId asker) {
    return static_cast<std::uint32_t>(asker);
}

std::string command_of(std::int32_t pid) {
    const std::string text = read_file(fmt::format("/proc/{}/comm", pid)).value_or("");
    return text.substr(0, text.find('\n'));
}

}  // namespace

Switchboard::Switchboard(EventLoop& loop, Network* network, shm::Allocator& segment,
                         Counters& counters)
    : loop_(loop),
      network_(network),
      segment_(segment),
      counters_(counters),
      blocks_(std::random_device()()) {}

Status Switchboard::add(ClientId id, std::int32_t pid, reply::SessionOpened& opened,
                        Callback on_deaf) {
    Result<Fd> memory = create_shared_memory("urxe-process", sizeof(ProcessPage));
    URXE_TRY(memory);
    Result<Mapping> page = Mapping::of_shared_memory(*memory, sizeof(ProcessPage));
    URXE_TRY(page);
    std::array<int, 2> ends{};
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0) {
        return fail_errno("the broker cannot take another process");
    }
    opened.events = Fd(ends[0]);
    auto events = std::make_unique<Mailbox>(loop_, Fd(ends[1]));
    Result<Fd> segment = duplicate(segment_.file().get());
    URXE_TRY(segment);

    opened.segment = std::move(*segment);
    opened.page = std::move(*memory);
    events->watch().when(Readiness::hung_up, std::move(on_deaf));
    processes_.emplace(id, Process{id, pid, std::move(*page), std::move(events)});
    if (!packet_faults_.is_harmless()) {
        processes_.at(id).tell(event::PacketFaults{packet_faults_});
    }
    if (creation_faults_.any()) {
        mark_pages();
    }
    return {};
}

std::vector<LastAck> Switchboard::remove(ClientId id) {
    Process& process = processes_.at(id);
    while (!process.groups.empty()) {
        leave(id, Gid(*process.groups.begin()));
    }
    std::vector<LastAck> acks = take_back_blocks(process, 0);
    for (const ProcessPage::Shard& shard : process.counts().used_shards()) {
        for (const CounterInfo& row : counter_table) {
            counters_.add(row.counter, shard.counters[row.counter]);
        }
    }
    processes_.erase(id);
    return acks;
}

std::vector<LastAck> Switchboard::take_back_blocks(Process& process, std::size_t kept) {
    std::vector<LastAck> acks;
    for (; process.blocks.size() > kept; process.blocks.pop_back()) {
        const Block block = process.blocks.back();
        if (network_ != nullptr) {
            network_->release(block);
        }
        blocks_.erase(block);
        std::ranges::copy(segment_.retire(block), std::back_inserter(acks));
    }
    return acks;
}

Result<BlockGrant> Switchboard::acquire_block(ClientId id, const request::AcquireBlock& request) {
    take_back_blocks(processes_.at(id), request.received);
    if (const auto* first = request.shard ? blocks_.find(*request.shard) : nullptr;
        request.shard &&
        (first == nullptr || first->process != id || first->shard != *request.shard)) {
        return fail(EINVAL, "the process has no such shard");
    }
    const std::optional<Block> block = blocks_.next_free(network_ != nullptr && !request.shard);
    if (!block) {
        return fail(ENOMEM, "all {} blocks of QP numbers are in use, by {} processes",
                    blocks_.owners().size(), processes_.size());
    }
    const Block shard = request.shard.value_or(*block);
    URXE_TRY(segment_.assign(*block, shard));
    BlockGrant grant{.block = *block};
    if (network_ != nullptr) {
        Result<std::vector<BlockSocket>> sockets = network_->assign(*block, shard);
        if (!sockets) {
            segment_.retire(*block);
            return Failure(std::move(sockets.error()));
        }
        grant.sockets = std::move(*sockets);
    }
    blocks_.insert(*block, {id, shard});
    processes_.at(id).blocks.push_back(*block);
    return grant;
}

Status Switchboard::extend_blocks(const GidEntry& address) {
    udp::PortGroup& group = network_->port_group(address.gid);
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

void Switchboard::set_multicast_interface(std::uint32_t ifindex) {
    if (std::exchange(multicast_ifindex_, ifindex) == ifindex || ifindex == 0) {
        return;
    }
    for (const auto& [group, members] : members_) {
        if (const Status joined = network_->join(group, ifindex); !joined) {
            log::warn("{}", joined.error().reason);
        }
    }
}

Status Switchboard::join(ClientId id, const Gid& group) {
    Process& process = processes_.at(id);
    if (!group.is_multicast()) {
        return fail(EINVAL, "{} is not a multicast address", group);
    }
    if (!process.groups.contains(group) && process.groups.size() == info(Kind::mc_grp).limit) {
        return fail(ENOMEM, "a process can join {} multicast groups", process.groups.size());
    }
    if (multicast_ifindex_ != 0 && !members_.contains(group)) {
        URXE_TRY(network_->join(group, multicast_ifindex_));
    }
    members_[group].insert(id);
    process.groups.insert(group);
    return {};
}

void Switchboard::leave(ClientId id, const Gid& group) {
    if (processes_.at(id).groups.erase(group) == 0) {
        return;
    }
    members_[group].erase(id);
    if (members_[group].empty()) {
        members_.erase(group);
        if (network_ != nullptr) {
            network_->leave(group);
        }
    }
}

bool Switchboard::fan_out(const event::Datagram& datagram) {
    const auto members = members_.find(datagram.route.destination);
    if (members == members_.end()) {
        return false;
    }
    for (const ClientId id : members->second) {
        if (const Process& member = processes_.at(id); member.events->is_crowded()) {
            counters_.add(Counter::drop_link_full);
        } else {
            member.tell(datagram);
        }
    }
    return true;
}

void Switchboard::inquire(ClientId asker, Qpn qp) {
    const Process* owner = owner_of(qp.block());
    if (owner == nullptr) {
        pass_on_reports(asker, std::array{QpReport{.number = qp, .exists = false}});
    } else if (!owner->events->is_congested()) {
        owner->tell(event::ReportWanted{ticket_of(asker), qp});
    }
}

void Switchboard::ask_all_for_reports(ClientId asker) {
    for (const auto& [id, process] : processes_) {
        if (!process.events->is_congested()) {
            process.tell(event::ReportWanted{ticket_of(asker), std::nullopt});
        }
    }
}

void Switchboard::pass_on_reports(ClientId asker, std::span<const QpReport> reports) {
    const Process& process = processes_.at(asker);
    for (const QpReport& report : reports) {
        if (!process.events->is_congested()) {
            process.tell(event::Reported{report});
        }
    }
}

void Switchboard::set_packet_faults(const FaultSpec& spec) {
    packet_faults_ = spec;
    tell_all([&] { return event::PacketFaults{spec}; });
}

Status Switchboard::fail_qp(Qpn qp) {
    const Process* owner = owner_of(qp.block());
    if (owner == nullptr) {
        return fail(ENOENT, "no process has QP {}", qp);
    }
    owner->tell(event::QpFault{qp});
    return {};
}

void Switchboard::fail_creation(Kind kind, std::uint64_t nth) {
    creation_faults_.set(kind, nth);
    mark_pages();
}

Status Switchboard::admit(const Cost& cost) {
    return creation_faults_.admit(cost).or_else([this](const Error& /*error*/) { mark_pages(); });
}

void Switchboard::mark_pages() {
    for (auto& [id, process] : processes_) {
        process.page.as<ProcessPage>().must_ask = creation_faults_.any();
    }
}

void Switchboard::tell_all(const std::function<Event()>& make_event) {
    for (const auto& [id, process] : processes_) {
        process.tell(make_event());
    }
}

CounterTotals Switchboard::counter_totals() const {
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

PerKind<PoolTotals> Switchboard::pool_totals() const {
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

std::vector<ProcessReport> Switchboard::describe_processes() const {
    std::vector<ProcessReport> reports;
    for (const auto& [id, process] : processes_) {
        ProcessReport report{id, process.pid, command_of(process.pid)};
        std::ranges::transform(process.counts().pools, report.objects.begin(),
                               [](const PoolUsage& pool) { return pool.active_objects.value(); });
        reports.push_back(std::move(report));
    }
    return reports;
}

Process* Switchboard::owner_of(Block block) {
    const BlockTable::Owner* owner = blocks_.find(block);
    return owner == nullptr ? nullptr : &processes_.at(owner->process);
}

}  // namespace urxe::broker
