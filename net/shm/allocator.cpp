#include "net/shm/allocator.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>

namespace urxe::shm {
namespace {

// The file takes no memory but what is written, yet `ulimit -f` bounds its length by a signal.
Status lengthen(const Fd& file, std::uint32_t areas) {
    const std::uint64_t length = Segment::length_for(areas);
    if (rlimit limit{}; getrlimit(RLIMIT_FSIZE, &limit) == 0 && length > limit.rlim_cur) {
        return fail(EFBIG, "the device's shared memory needs `ulimit -f` to be at least {} KiB",
                    length / 1024);
    }
    return ftruncate(file.get(), static_cast<off_t>(length)) == 0
               ? Status()
               : fail_errno("cannot enlarge the device's shared memory");
}

}  // namespace

Result<std::unique_ptr<Allocator>> Allocator::create() {
    Fd file(memfd_create("urxe-device", MFD_CLOEXEC | MFD_ALLOW_SEALING));
    if (!file || fcntl(file.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_SEAL) != 0) {
        return fail_errno("cannot create shared memory");
    }
    URXE_TRY(lengthen(file, 0));
    return adopt(std::move(file));
}

Result<std::unique_ptr<Allocator>> Allocator::adopt(Fd file) {
    std::unique_ptr<Allocator> allocator(new Allocator(std::move(file)));
    URXE_TRY(allocator->open());
    return allocator;
}

Status Allocator::open() {
    Result<Segment> segment = Segment::open(file_);
    URXE_TRY(segment);
    segment_ = std::move(*segment);
    for (Area area{}; pages_.size() < area_count; area = static_cast<Area>(pages_.size())) {
        const ShardId last = segment_->last_in(area);
        if (last.generation == 0) {
            break;
        }
        auto mapped = segment_->map_page(area);
        URXE_TRY(mapped);
        pages_.push_back(std::move(*mapped));
        if (!segment_->is_alive(last)) {
            retired_.insert(area);
        }
    }
    return {};
}

Result<Area> Allocator::take_area() {
    collect();
    if (!free_.empty()) {
        return free_.extract(free_.begin()).value();
    }
    if (pages_.size() == area_count) {
        return fail(ENOMEM, "all {} areas of the device's shared memory are in use", area_count);
    }
    const auto area = static_cast<Area>(pages_.size());
    URXE_TRY(lengthen(file_, static_cast<std::uint32_t>(area) + 1));
    auto mapped = segment_->map_page(area);
    URXE_TRY(mapped);
    pages_.push_back(std::move(*mapped));
    return area;
}

Status Allocator::assign(Block block, Block first) {
    const Result<Area> area = take_area();
    URXE_TRY(area);
    const std::uint32_t generation = segment_->last_in(*area).generation + 1;
    page(*area).is_asleep = 0;
    page(*area).ack_epoch = std::uint64_t{generation} << 40;  // which no earlier owner reached

    Directory& directory = segment_->directory();
    Directory::Entry& entry = directory.areas[static_cast<std::size_t>(*area)];
    entry.shard = segment_->area_of(first).value_or(*area);
    entry.state = generation * 2 + 1;
    directory.area_of_block[static_cast<std::size_t>(block)] =
        static_cast<std::uint16_t>(static_cast<std::uint16_t>(*area) + 1);
    return {};
}

std::vector<LastAck> Allocator::retire(Block block) {
    const std::optional<Area> area = segment_->area_of(block);
    if (!area || static_cast<std::size_t>(*area) >= pages_.size()) {
        return {};
    }
    Directory& directory = segment_->directory();
    Directory::Entry& entry = directory.areas[static_cast<std::size_t>(*area)];
    directory.area_of_block[static_cast<std::size_t>(block)] = Directory::retired;
    entry.state &= ~1U;
    // A shard that opens a ring meanwhile enters it in `consumers`, and then sees the new state.
    for (std::size_t index = 0; index < pages_.size(); ++index) {
        const auto other = static_cast<Area>(index);
        if (page(other).consumers.contains(*area) || page(*area).consumers.contains(other)) {
            page(other).knock(*area);
        }
    }
    std::vector<LastAck> acks = unsent_acks(block, *area, entry.shard);
    retired_.insert(*area);
    collect();
    return acks;
}

std::vector<LastAck> Allocator::unsent_acks(Block block, Area area, Area shard) const {
    std::vector<LastAck> acks;
    const auto table = segment_->map_acks(area);
    if (table && static_cast<std::size_t>(shard) < pages_.size()) {
        std::uint32_t number = static_cast<std::uint32_t>(block) << block_shift;
        for (const OwedAck& owed : **table) {
            if (const auto ack = owed.if_unsent(Qpn(number++), page(shard).ack_epoch)) {
                acks.push_back(*ack);
            }
        }
    }
    return acks;
}

void Allocator::collect() {
    for (auto area = retired_.begin(); area != retired_.end();) {
        if (!segment_->is_held(*area) && discard_rings_of(*area)) {
            if (const auto own = segment_->map_area(*area)) {
                own->discard(sizeof(ShardPage));
            }
            if (const auto acks = segment_->map_acks(*area)) {
                acks->discard();
            }
            free_.insert(retired_.extract(area++));
        } else {
            ++area;
        }
    }
}

// False while a shard that lives has not read all that the producer left for it.
bool Allocator::discard_rings_of(Area producer) {
    AreaSet& consumers = page(producer).consumers;
    for (std::size_t index = 0; index < pages_.size(); ++index) {
        const ShardId consumer = segment_->last_in(static_cast<Area>(index));
        if (!consumers.contains(consumer.area)) {
            continue;
        }
        const auto mapped = segment_->map_ring(producer, consumer.area);
        if (!mapped) {
            return false;
        }
        RingMemory& ring = **mapped;
        if (segment_->is_alive(consumer) &&
            ring.tag == RingMemory::tag_of(segment_->last_in(producer), consumer) &&
            ring.run_at(ring.consumed) > 0) {
            return false;
        }
        consumers.erase(consumer.area);
        mapped->discard();
    }
    return true;
}

std::vector<Block> Allocator::blocks() const {
    std::vector<Block> blocks;
    for (std::uint32_t number = 0; number < block_count; ++number) {
        if (const auto block = static_cast<Block>(number); segment_->area_of(block)) {
            blocks.push_back(block);
        }
    }
    return blocks;
}

bool Allocator::is_held(Block block) const {
    const std::optional<Area> area = segment_->area_of(block);
    return area && segment_->is_held(*area);
}

}  // namespace urxe::shm
