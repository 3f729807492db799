// What lies in a device's shared memory. All of it is valid when zeroed.
#pragma once

#include "net/os/futex.h"
#include "net/shm/record.h"
#include "rxe/owed_ack.h"

#include <array>
#include <atomic>
#include <bit>
#include <cstdint>

namespace urxe::shm {

inline constexpr std::size_t cache_line = 64;
// Processors fetch lines in pairs, so this keeps apart what different ends write.
inline constexpr std::size_t line_pair = 2 * cache_line;

// Each block of QP numbers has an area. The lowest that is free is taken, so few are ever touched.
enum class Area : std::uint16_t {};
inline constexpr std::uint32_t area_count = block_count;

// A shard is known by the area of its first block, and by how often that area has been taken.
struct ShardId {
    Area area{};
    std::uint32_t generation = 0;

    bool operator==(const ShardId&) const = default;
};

// Only the broker writes here.
struct Directory {
    struct Entry {
        std::atomic<std::uint32_t> state;  // twice the generation, and one more while it is in use
        std::atomic<Area> shard;
    };

    static constexpr std::uint16_t retired = 0xffff;

    // One more than the area, or `retired`, or 0 for a block that nobody has ever had.
    std::array<std::atomic<std::uint16_t>, block_count> area_of_block;
    std::array<Entry, area_count> areas;
    std::atomic<Duration::rep> slow_link_busy_until;  // see net/tap/slow_link.h
};

class AreaSet {
public:
    static constexpr std::uint32_t words = area_count / 64;

    void insert(Area area) { words_[word_of(area)] |= bit_of(area); }
    void erase(Area area) { words_[word_of(area)] &= ~bit_of(area); }
    [[nodiscard]] bool contains(Area area) const {
        return (words_[word_of(area)] & bit_of(area)) != 0;
    }

    // Empties one word, and visits the areas that were in it.
    void take(std::uint32_t word, auto visit) {
        if (words_[word] != 0) {
            for (std::uint64_t bits = words_[word].exchange(0); bits != 0; bits &= bits - 1) {
                visit(static_cast<Area>(word * 64 + std::countr_zero(bits)));
            }
        }
    }

    static std::uint32_t word_of(Area area) { return static_cast<std::uint32_t>(area) / 64; }

private:
    static std::uint64_t bit_of(Area area) {
        return std::uint64_t{1} << static_cast<unsigned>(area) % 64;
    }

    std::array<std::atomic<std::uint64_t>, words> words_;
};

// Where others get a shard's attention. To knock says: look at what you share with this area.
//
// A sleeper reads `wakeups`, sets `is_asleep`, and then checks `has_knocks`. A knock does the
// opposite, so one of the two sees the other. Nobody else clears `is_asleep`: a process that is
// stopped in the middle of a knock must not silence the knocks of others.
struct ShardPage {
    void knock(Area from) {
        knocks.insert(from);
        summary |= std::uint64_t{1} << AreaSet::word_of(from) % 64;
        if (is_asleep != 0) {
            wake();
        }
    }
    void wake() {
        ++wakeups;
        futex_wake(wakeups, FutexScope::shared);
    }

    [[nodiscard]] bool has_knocks() const { return summary != 0; }
    void take_knocks(auto visit) {
        for (std::uint64_t bits = summary.exchange(0); bits != 0; bits &= bits - 1) {
            for (std::uint32_t word = std::countr_zero(bits); word < AreaSet::words; word += 64) {
                knocks.take(word, visit);
            }
        }
    }

    alignas(line_pair) std::atomic<std::uint64_t> summary;  // which words of `knocks` to look at
    std::atomic<std::uint32_t> is_asleep;
    FutexWord wakeups;
    AreaSet knocks;
    alignas(line_pair) AreaSet consumers;  // those that the shard has a ring to
    alignas(line_pair) AckEpoch ack_epoch;
};

// A shard's room for the payloads that it sends, which its rings share.
struct PayloadPool {
    static constexpr std::uint32_t chunk_count = 24;
    static constexpr std::uint32_t chunk_bytes = max_burst_bytes;

    alignas(4096) std::array<std::byte, std::size_t{chunk_count} * chunk_bytes> bytes;
};

// What a shard shows to its peers.
struct ShardArea {
    ShardPage page;
    PayloadPool pool;
};

using OwedAcks = std::array<OwedAck, std::size_t{1} << block_shift>;  // by QP number in the block

// Carries bursts one way between two shards.
//
// Slots are handed over in runs. The consumer watches the stamp of a run's first slot, which is
// written last: a lone small message costs one cache line, and in a stream the two ends never fight
// over one. A larger payload lies in `data`, or in the producer's pool.
struct RingMemory {
    static constexpr std::uint32_t slot_count = 256;
    // More than a packet, so that a ring gets on even when other peers hold all of the pool.
    static constexpr std::uint32_t data_bytes = 7 * 1024;

    struct alignas(cache_line) Slot {
        // Ahead of its position if a run begins here: that run's end.
        std::atomic<std::uint32_t> stamp;
        Record record;
    };
    static_assert(sizeof(Slot) == cache_line);

    static constexpr std::uint64_t tag_of(ShardId producer, ShardId consumer) {
        return std::uint64_t{producer.generation} << 32 | consumer.generation;
    }
    Slot& slot(std::uint32_t position) { return slots[position % slot_count]; }
    // The length of the run that begins there, or 0.
    std::uint32_t run_at(std::uint32_t position) {
        const std::uint32_t length =
            slot(position).stamp.load(std::memory_order_acquire) - position;
        return length <= slot_count ? length : 0;
    }

    // Which two shards the ring is between, since their areas may have passed to others.
    alignas(line_pair) std::atomic<std::uint64_t> tag;
    // Each end's flag asks the other to knock. A position is stored before the other end's flag is
    // read, and read after one's own flag is stored.
    alignas(line_pair) std::atomic<std::uint32_t> published;
    alignas(line_pair) std::atomic<std::uint32_t> consumer_waits;
    alignas(line_pair) std::atomic<std::uint32_t> consumed;
    alignas(line_pair) std::atomic<std::uint32_t> producer_waits;

    alignas(line_pair) std::array<Slot, slot_count> slots;
    alignas(line_pair) std::array<std::byte, data_bytes> data;
};

}  // namespace urxe::shm
