// A device's shared memory: one sparse file, of which each process maps only the parts that it
// uses. With it a process reaches any other without a descriptor, and without the broker.
#pragma once

#include "net/os/mapping.h"
#include "net/shm/layout.h"

#include <optional>

namespace urxe::shm {

void discard_pages(MutableBytes mapped, std::size_t offset);

template <class T>
class Mapped {
public:
    Mapped() = default;
    explicit Mapped(Mapping mapping) : mapping_(std::move(mapping)) {}

    T& operator*() const { return mapping_.as<T>(); }
    T* operator->() const { return &**this; }
    explicit operator bool() const { return !mapping_.bytes().empty(); }

    // Gives the memory from `offset` on back to the system, for all who have mapped it. Nothing
    // relies on its being zero afterwards.
    void discard(std::size_t offset = 0) const { discard_pages(mapping_.bytes(), offset); }

private:
    Mapping mapping_;
};

// After the directory, area n is followed by the rings between it and the areas up to n. So the
// file is only as long as the highest area in use needs. Any thread may make any call.
class Segment {
public:
    // `file` must outlive the segment.
    static Result<Segment> open(const Fd& file);
    // The length of a file with so many areas.
    static std::uint64_t length_for(std::uint32_t areas);

    [[nodiscard]] Directory& directory() const { return *directory_; }
    [[nodiscard]] std::optional<Area> area_of(Block block) const;
    [[nodiscard]] std::optional<ShardId> owner_of(Block block) const;
    [[nodiscard]] bool was_ever_owned(Block block) const;
    [[nodiscard]] std::size_t areas_in_use() const;
    // Whoever has the area, or had it last.
    [[nodiscard]] ShardId last_in(Area area) const;
    [[nodiscard]] bool is_alive(ShardId shard) const;

    [[nodiscard]] Result<Mapped<ShardPage>> map_page(Area area) const;
    [[nodiscard]] Result<Mapped<ShardArea>> map_area(Area area) const;
    [[nodiscard]] Result<Mapped<OwedAcks>> map_acks(Area area) const;
    [[nodiscard]] Result<Mapped<RingMemory>> map_ring(Area producer, Area consumer) const;

    // An area is not given away while a process holds it, which ends when the process does, or
    // when it closes any descriptor of the file.
    Status hold(Area area) const;
    void let_go(Area area) const;
    [[nodiscard]] bool is_held(Area area) const;

private:
    Segment(const Fd& file, Mapped<Directory> directory)
        : file_(&file), directory_(std::move(directory)) {}

    const Fd* file_;
    Mapped<Directory> directory_;
};

}  // namespace urxe::shm
