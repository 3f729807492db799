#include "net/shm/segment.h"

#include "net/memory/kernel.h"
#include "net/memory/memory_lock.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>

namespace urxe::shm {
namespace {

std::uint64_t in_whole_pages(std::uint64_t bytes) {
    const auto page = static_cast<std::uint64_t>(getpagesize());
    return (bytes + page - 1) / page * page;
}

template <class T>
std::uint64_t room_for() {
    return in_whole_pages(sizeof(T));
}

std::uint64_t offset_of_area(Area area) {
    return Segment::length_for(static_cast<std::uint32_t>(area));
}

std::uint64_t offset_of_acks(Area area) {
    return offset_of_area(area) + room_for<ShardArea>();
}

std::uint64_t offset_of_ring(Area producer, Area consumer) {
    const auto from = static_cast<std::uint64_t>(producer);
    const auto to = static_cast<std::uint64_t>(consumer);
    return offset_of_acks(std::max(producer, consumer)) + room_for<OwedAcks>() +
           (from >= to ? to : to + 1 + from) * room_for<RingMemory>();
}

template <class T>
Result<Mapped<T>> map_part(const Fd& file, std::uint64_t offset) {
    return Mapping::of_part(file, offset, sizeof(T)).map([](Mapping&& mapping) {
        // A forked child has no use for it, and a core dump would fill in its holes.
        for (const int advice : {MADV_DONTFORK, MADV_DONTDUMP}) {
            madvise(mapping.bytes().data(), sizeof(T), advice);
        }
        return Mapped<T>(std::move(mapping));
    });
}

// A record lock on the byte with the area's number.
struct flock lock_on(Area area, short type) {
    return {.l_type = type, .l_whence = SEEK_SET, .l_start = static_cast<off_t>(area), .l_len = 1};
}

}  // namespace

void discard_pages(MutableBytes mapped, std::size_t offset) {
    if (const std::size_t kept = in_whole_pages(offset); kept < mapped.size()) {
        // Marks the call as urxe's own. Otherwise the shim would stop every shard for it, and two
        // shards that discard at once would deadlock.
        const MemoryLock as_own_doing;
        const std::uintptr_t begin = address_of(mapped.data());
        kernel::advise({begin + kept, begin + mapped.size()}, MADV_REMOVE);
    }
}

Result<Segment> Segment::open(const Fd& file) {
    return map_part<Directory>(file, 0).map(
        [&](Mapped<Directory>&& directory) { return Segment(file, std::move(directory)); });
}

std::uint64_t Segment::length_for(std::uint32_t areas) {
    return room_for<Directory>() + areas * (room_for<ShardArea>() + room_for<OwedAcks>()) +
           std::uint64_t{areas} * areas * room_for<RingMemory>();
}

std::optional<Area> Segment::area_of(Block block) const {
    const std::uint32_t entry = directory_->area_of_block[static_cast<std::size_t>(block)];
    if (entry == 0 || entry > area_count) {
        return std::nullopt;
    }
    return static_cast<Area>(entry - 1);
}

std::optional<ShardId> Segment::owner_of(Block block) const {
    const std::optional<Area> area = area_of(block);
    if (!area) {
        return std::nullopt;
    }
    const Area first = directory_->areas[static_cast<std::size_t>(*area)].shard;
    if (static_cast<std::uint32_t>(first) >= area_count) {
        return std::nullopt;
    }
    // The block is looked up again, in case its owner has gone and the area is another's by now.
    const ShardId owner = last_in(first);
    return is_alive(owner) && area_of(block) == area ? std::optional(owner) : std::nullopt;
}

bool Segment::was_ever_owned(Block block) const {
    return directory_->area_of_block[static_cast<std::size_t>(block)] != 0;
}

std::size_t Segment::areas_in_use() const {
    return std::ranges::count_if(
        directory_->areas, [](const Directory::Entry& entry) { return entry.state % 2 != 0; });
}

ShardId Segment::last_in(Area area) const {
    return {area, directory_->areas[static_cast<std::size_t>(area)].state / 2};
}

bool Segment::is_alive(ShardId shard) const {
    return directory_->areas[static_cast<std::size_t>(shard.area)].state ==
           shard.generation * 2 + 1;
}

Result<Mapped<ShardPage>> Segment::map_page(Area area) const {
    return map_part<ShardPage>(*file_, offset_of_area(area));
}

Result<Mapped<ShardArea>> Segment::map_area(Area area) const {
    return map_part<ShardArea>(*file_, offset_of_area(area));
}

Result<Mapped<OwedAcks>> Segment::map_acks(Area area) const {
    return map_part<OwedAcks>(*file_, offset_of_acks(area));
}

Result<Mapped<RingMemory>> Segment::map_ring(Area producer, Area consumer) const {
    return map_part<RingMemory>(*file_, offset_of_ring(producer, consumer));
}

Status Segment::hold(Area area) const {
    struct flock lock = lock_on(area, F_RDLCK);
    return fcntl(file_->get(), F_SETLK, &lock) == 0
               ? Status()
               : fail_errno("cannot lock a part of the device's shared memory");
}

void Segment::let_go(Area area) const {
    struct flock lock = lock_on(area, F_UNLCK);
    fcntl(file_->get(), F_SETLK, &lock);
}

// Unlike F_GETLK, this also sees the locks of the process that asks.
bool Segment::is_held(Area area) const {
    struct flock lock = lock_on(area, F_WRLCK);
    return fcntl(file_->get(), F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

}  // namespace urxe::shm
