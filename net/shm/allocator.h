// The broker's side of the segment: gives areas to blocks, and takes them back.
#pragma once

#include "net/shm/segment.h"

#include <memory>
#include <set>
#include <vector>

namespace urxe::shm {

class Allocator {
public:
    static Result<std::unique_ptr<Allocator>> create();
    // Goes on with the segment of a broker that has died.
    static Result<std::unique_ptr<Allocator>> adopt(Fd file);

    [[nodiscard]] const Fd& file() const { return file_; }

    // `first` is the first block of the shard that gets this one, or this one for a new shard.
    Status assign(Block block, Block first);
    // The block's process has gone. Its peers are told, and may still read what it had sent.
    // Returns the ACKs that its QPs may not have sent.
    std::vector<LastAck> retire(Block block);

    [[nodiscard]] std::vector<Block> blocks() const;
    // Whether the process that was given the block lives, even if it is stopped.
    [[nodiscard]] bool is_held(Block block) const;

private:
    explicit Allocator(Fd file) : file_(std::move(file)) {}

    Status open();
    Result<Area> take_area();
    [[nodiscard]] std::vector<LastAck> unsent_acks(Block block, Area area, Area shard) const;
    void collect();
    [[nodiscard]] bool discard_rings_of(Area producer);
    [[nodiscard]] ShardPage& page(Area area) const {
        return *pages_[static_cast<std::size_t>(area)];
    }

    Fd file_;
    std::optional<Segment> segment_;
    std::vector<Mapped<ShardPage>> pages_;  // of every area that the file has
    std::set<Area> retired_;                // until nobody needs what is in them
    std::set<Area> free_;
};

}  // namespace urxe::shm
