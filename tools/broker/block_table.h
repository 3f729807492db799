// Which process has which block of QP numbers, and which block is handed out next.
#pragma once

#include "net/control/events.h"
#include "net/udp/steering.h"

#include <map>

namespace urxe::broker {

class BlockTable {
public:
    struct Owner {
        ClientId process{};
        Block shard{};  // by its first block
    };

    // With a random `start`, a QP that is aimed at another device is unlikely to find one there.
    explicit BlockTable(std::uint32_t start) : start_(start % block_count), cursor_(start_) {}

    // Blocks rotate, so that a stale packet finds no new owner. But where they are many and have
    // sockets of their own, the steering program has room for them only if they stay together.
    std::optional<Block> next_free(bool gets_sockets) {
        const bool packs = gets_sockets && owners_.size() >= udp::most_scattered_blocks;
        for (std::uint32_t tried = 0; tried < block_count; ++tried) {
            const auto block =
                static_cast<Block>((packs ? start_ + tried : cursor_++) % block_count);
            if (block != broker_block && block != multicast_block && !owners_.contains(block)) {
                return block;
            }
        }
        return std::nullopt;
    }

    void insert(Block block, const Owner& owner) { owners_[block] = owner; }
    void erase(Block block) { owners_.erase(block); }

    [[nodiscard]] const Owner* find(Block block) const {
        const auto found = owners_.find(block);
        return found == owners_.end() ? nullptr : &found->second;
    }
    [[nodiscard]] const std::map<Block, Owner>& owners() const { return owners_; }

private:
    std::uint32_t start_;
    std::uint32_t cursor_;
    std::map<Block, Owner> owners_;
};

}  // namespace urxe::broker
