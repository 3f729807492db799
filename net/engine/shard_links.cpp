#include "net/engine/shard_links.h"

#include "net/engine/local_paths.h"
#include "net/engine/pacing.h"

namespace urxe {
namespace {

Failure missing_from_segment(Block block) {
    return fail(EPROTO, "the broker has given block {} no shared memory",
                static_cast<unsigned>(block));
}

}  // namespace

Result<std::unique_ptr<ShardLinks>> ShardLinks::open(const Common& common, std::size_t index) {
    Result<broker::BlockGrant> grant = common.session.acquire_block();
    URXE_TRY(grant);
    const std::optional<shm::ShardId> id = common.segment.owner_of(grant->block);
    if (!id) {
        return missing_from_segment(grant->block);
    }
    auto area = common.segment.map_area(id->area);
    URXE_TRY(area);
    std::unique_ptr<ShardLinks> links(new ShardLinks(common, index, *id, std::move(*area)));
    URXE_TRY(links->take_block(grant->block));
    for (broker::BlockSocket& socket : grant->sockets) {
        links->add_socket(std::move(socket));
    }
    return links;
}

ShardLinks::ShardLinks(const Common& common, std::size_t index, shm::ShardId id,
                       shm::Mapped<shm::ShardArea> area)
    : common_(common),
      id_(id),
      area_(std::move(area)),
      shard_(common.device, index, *this,
             common.session.counters(static_cast<std::uint32_t>(index))),
      tap_(common.device.port(), shard_.counters()),
      direct_(make_direct_path(shard_)),
      to_groups_(make_path_to_broker(common.deferred, shard_.counters())),
      to_targets_(make_path_to_broker(common.deferred, shard_.counters())),
      dead_end_(make_dead_end(shard_)),
      to_unknown_qps_(make_path_to_unknown_qps(shard_)) {
    tap_.share_link(common.segment.directory().slow_link_busy_until);
    if (common.link == LinkChoice::automatic) {
        shm_.emplace(common.segment, id, *area_, shard_.counters());
    }
    if (const std::uint16_t port = common.session.device().udp_port; port != 0) {
        udp_.emplace(port, shard_.counters(), [this](std::string_view line) { explain(line); });
        follow_port();
    }
}

ShardLinks::~ShardLinks() {
    close();
    for (const OwnBlock& own : blocks_) {
        common_.segment.let_go(own.area);
    }
}

Status ShardLinks::take_block(Block block) {
    const std::optional<shm::Area> area = common_.segment.area_of(block);
    if (!area) {
        return missing_from_segment(block);
    }
    auto acks = common_.segment.map_acks(*area);
    URXE_TRY(acks);
    URXE_TRY(common_.segment.hold(*area));
    blocks_.push_back({block, *area, std::move(*acks)});
    return {};
}

Result<Block> ShardLinks::acquire_block(std::size_t nth) {
    if (nth == blocks_.size()) {
        blocks_.reserve(nth + 1);
        const Result<broker::BlockGrant> grant = common_.session.acquire_block(first_block());
        URXE_TRY(grant);
        URXE_TRY(take_block(grant->block));
    }
    return blocks_[nth].block;
}

OwedAck& ShardLinks::owed_ack(Qpn qp) {
    shm::OwedAcks& acks = *std::ranges::find(blocks_, qp.block(), &OwnBlock::block)->acks;
    return acks[qp.value() % acks.size()];
}

bool ShardLinks::is_on_device(const Gid& address) const {
    return common_.device.port().index_of(address).has_value();
}

void ShardLinks::inquire(Qpn qp, Time now) {
    common_.deferred.add(
        [=](broker::Session& session) { session.inquire(qp, now.time_since_epoch()); });
}

Result<std::shared_ptr<Path>> ShardLinks::path_to(const Route& route, Qpn destination) {
    const CancellationDeferred deferred;
    URXE_TRY(common_.device.check_present());
    if (route.destination.is_multicast()) {
        return to_groups_;
    }
    if (const Block block = destination.block(); is_on_device(route.destination)) {
        const std::optional<shm::ShardId> owner = common_.segment.owner_of(block);
        if (!owner && block != broker_block) {
            return common_.segment.was_ever_owned(block) ? dead_end_ : to_unknown_qps_;
        }
        if (shm_) {
            return owner ? path_to_shard(*owner) : to_targets_;
        }
    }
    if (!udp_) {
        return fail(ENETUNREACH, "the address {} has gone from this host", route.destination);
    }
    return udp_->path_to(route, destination);
}

Result<std::shared_ptr<Path>> ShardLinks::path_to_shard(shm::ShardId owner) {
    if (owner == id_) {
        return direct_;
    }
    const bool is_sibling = std::ranges::any_of(common_.device.shards(), [&](const Shard* shard) {
        return static_cast<const ShardLinks&>(shard->links()).id_ == owner;
    });
    return shm_->path_to(owner, is_sibling).map([this](std::shared_ptr<Path>&& path) {
        return path ? std::move(path) : dead_end_;
    });
}

bool ShardLinks::poll() {
    const bool found = shm_ && shm_->poll(shard_);
    return (udp_ && poll_sockets()) || found;
}

bool ShardLinks::poll_sockets() {
    if (shm_ && shm_->has_producers() && ++quiet_socket_polls_ > pacing::polls_until_quiet) {
        if (quiet_socket_polls_ % pacing::polls_per_quiet_turn != 0) {
            return false;
        }
        udp_->look_everywhere();
    }
    const bool found = udp_->poll(shard_);
    if (found) {
        quiet_socket_polls_ = 0;
    }
    return found;
}

void ShardLinks::drain() {
    if (shm_) {
        shm_->drain(shard_);
    }
    if (udp_) {
        udp_->drain(shard_);
        overflows_ = udp_->count_overflows();
    }
}

void ShardLinks::flush() {
    if (shard_.is_tapped()) [[unlikely]] {
        flush_tap();
    }
    if (shm_) {
        shm_->flush();
    }
    if (udp_) {
        udp_->flush();
    }
}

void ShardLinks::flush_tap() {
    tap_.release_due();
    switch_tap();
}

void ShardLinks::flush_delayed() {
    tap_.release_all();
    flush();
}

bool ShardLinks::is_holding() const {
    return (shm_ && shm_->is_holding()) || (udp_ && udp_->is_holding()) || tap_.is_holding();
}

bool ShardLinks::prepare_to_sleep(std::vector<pollfd>& descriptors) {
    quiet_socket_polls_ = 0;
    return (!shm_ || shm_->prepare_to_sleep()) && (!udp_ || udp_->prepare_to_sleep(descriptors));
}

bool ShardLinks::lacks_room() const {
    return (shm_ && shm_->lacks_room()) || (udp_ && udp_->is_holding());
}

Time ShardLinks::deadline() const {
    return std::min(tap_.deadline(), shm_ ? shm_->deadline() : never);
}

void ShardLinks::add_socket(broker::BlockSocket socket) {
    if (udp_) {
        udp_->add_socket(socket.address, std::move(socket.socket));
    }
}

void ShardLinks::follow_port() {
    if (udp_) {
        udp_->set_port(common_.device.port());
    }
}

void ShardLinks::set_faults(FaultSpec spec) {
    spec.seed += shard_.index();  // or each shard would lose the same packets
    tap_.set_faults(spec);
    switch_tap();
}

void ShardLinks::set_partitions(Partitions partitions) {
    tap_.set_partitions(std::move(partitions));
    switch_tap();
}

void ShardLinks::set_capture(std::shared_ptr<Capture> capture) {
    tap_.set_capture(std::move(capture));
    switch_tap();
}

void ShardLinks::close() {
    tap_.discard();
    shm_.reset();
    close_descriptors();
}

void ShardLinks::close_descriptors() {
    udp_.reset();
    set_capture(nullptr);
}

}  // namespace urxe
