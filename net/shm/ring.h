// A ring in shared memory, which carries bursts one way between two processes.
#pragma once

#include "net/shm/copier.h"
#include "net/shm/layout.h"
#include "rxe/counters.h"
#include "rxe/path.h"

#include <array>
#include <atomic>
#include <cstdint>

namespace urxe::shm {

// Zeroed memory is an empty ring whose consumer sleeps.
//
// Slots are handed over in runs. The consumer watches the stamp of a run's first slot, which is
// written last: a lone small message costs one cache line, and in a stream the two ends never fight
// over one. A larger payload lies in `data`, at a place that both work out from the sizes so far.
struct Ring {
    static constexpr std::uint32_t slot_count = 1024;
    static constexpr std::uint32_t data_bytes = 8 * max_burst_bytes;

    struct alignas(cache_line) Slot {
        // Ahead of its position if a run begins here: that run's end.
        std::atomic<std::uint32_t> stamp;
        Record record;
    };
    static_assert(sizeof(Slot) == cache_line);

    // Each end's flag is set before it sleeps, and whoever clears it rings the doorbell. A position
    // is stored before the other end's flag is read, and read after one's own flag is stored.
    // Pairs of lines keep these apart, as processors fetch lines in pairs.
    alignas(2 * cache_line) std::atomic<std::uint32_t> published;
    alignas(2 * cache_line) std::atomic<std::uint32_t> consumer_is_awake;
    alignas(2 * cache_line) std::atomic<std::uint32_t> consumed_slots;
    std::atomic<std::uint32_t> consumed_data;
    alignas(2 * cache_line) std::atomic<std::uint32_t> producer_waits;

    alignas(2 * cache_line) std::array<Slot, slot_count> slots;
    alignas(4096) std::array<std::byte, data_bytes> data;

    Slot& slot(std::uint32_t position) { return slots[position % slot_count]; }
};

class RingWriter {
public:
    explicit RingWriter(Ring& ring) : ring_(ring) {}

    [[nodiscard]] bool has_room(std::uint32_t bytes);
    // Needs room. The consumer sees the burst after `publish` at the latest.
    void write(const Route& route, const Burst& burst);

    // Says whether the consumer must be woken for what was written.
    [[nodiscard]] bool publish();
    // Asks to be woken when the consumer makes room. False if it has done so already.
    [[nodiscard]] bool prepare_to_wait();

    [[nodiscard]] std::uint32_t position() const { return slots_; }
    [[nodiscard]] bool is_unread(std::uint32_t position) const;

private:
    [[nodiscard]] bool fits(std::uint32_t bytes) const;
    bool refresh();
    Record& next_record();
    void end_run();

    Ring& ring_;
    std::uint32_t slots_ = 0;
    std::uint32_t data_ = 0;
    std::uint32_t consumed_slots_ = 0;  // as last read
    std::uint32_t consumed_data_ = 0;
    std::uint32_t run_begin_ = 0;
    std::uint32_t run_data_ = 0;
    std::array<Record, 64> run_{};  // built here, out of reach of the consumer's prefetching
    Copier copier_;
    std::optional<Route> route_;
};

class RingReader {
public:
    RingReader(Ring& ring, Counters& counters) : ring_(ring), counters_(counters) {}

    [[nodiscard]] bool has_input() {
        const bool has_run = waiting_run() > 0;
        is_behind_ = is_behind_ && has_run;
        return has_run;
    }
    // Delivers one run, or a few short ones. Says whether the producer must be woken for the room.
    [[nodiscard]] bool read(Receiver& receiver);

    // Asks to be woken for more input. False if there is some already.
    [[nodiscard]] bool prepare_to_sleep();

private:
    [[nodiscard]] std::uint32_t waiting_run() const {
        const std::uint32_t length =
            ring_.slot(slots_).stamp.load(std::memory_order_acquire) - slots_;
        return length <= Ring::slot_count ? length : 0;
    }
    void read_run(Receiver& receiver);
    void deliver(const Record& record, Receiver& receiver);

    Ring& ring_;
    Counters& counters_;
    std::uint32_t slots_ = 0;
    std::uint32_t data_ = 0;
    bool is_behind_ = false;  // the ring was not seen empty since the last read
    std::optional<Route> route_;
};

}  // namespace urxe::shm
