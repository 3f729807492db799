#include "net/shm/ring.h"

#include <algorithm>
#include <tuple>
#include <utility>

namespace urxe::shm {
namespace {

// Kept from bursts with a payload, so that an ACK finds room even when its sender is about to exit.
constexpr std::uint32_t reserved_slots = 64;
// With this much payload a run ends by itself, so that the consumer copies while the producer does.
constexpr std::uint32_t bytes_per_run = 16 * 1024;

// Far enough for a line to arrive from the other core before its turn.
constexpr std::uint32_t prefetch_distance = 12;

// Stores leave in order, each waiting for its line. Lines that are asked for travel side by side.
void claim(const Ring::Slot& slot) {
#ifdef __x86_64__
    asm("prefetchw %0" : : "m"(slot));  // which the builtin emits only for named processors
#else
    __builtin_prefetch(&slot, 1);
#endif
}

// Where in `data` a payload lies. It never wraps: it starts over at the beginning instead.
struct Extent {
    std::uint32_t begin;
    std::uint32_t end;

    static Extent after(std::uint32_t position, std::uint32_t size) {
        if (size <= inline_bytes) {
            return {position, position};
        }
        const std::uint32_t left = Ring::data_bytes - position % Ring::data_bytes;
        const std::uint32_t begin = size <= left ? position : position + left;
        return {begin, begin + static_cast<std::uint32_t>((size + cache_line - 1) / cache_line *
                                                          cache_line)};
    }
};

}  // namespace

bool RingWriter::fits(std::uint32_t bytes) const {
    constexpr std::uint32_t route_and_burst = 2;
    return slots_ - consumed_slots_ <=
               Ring::slot_count - route_and_burst - (bytes > 0 ? reserved_slots : 0) &&
           Extent::after(data_, bytes).end - consumed_data_ <= Ring::data_bytes;
}

// The consumer's line is read only when the ring looks full.
bool RingWriter::has_room(std::uint32_t bytes) {
    return fits(bytes) || (refresh() && fits(bytes));
}

bool RingWriter::refresh() {
    const std::uint32_t before = std::exchange(consumed_slots_, ring_.consumed_slots.load());
    consumed_data_ = ring_.consumed_data.load(std::memory_order_acquire);
    return consumed_slots_ != before;
}

void RingWriter::write(const Route& route, const Burst& burst) {
    if (route_ != route) [[unlikely]] {
        route_ = route;
        pack(route, next_record());
    }
    Record& record = next_record();
    pack(burst, record);
    Payload payload = burst.payload;
    const std::uint32_t size = payload.size();
    if (size <= inline_bytes) {
        payload.copy_to(std::span(record.body.data).first(size));
        return;
    }
    const Extent extent = Extent::after(data_, size);
    copier_.copy(payload, std::span(ring_.data).subspan(extent.begin % Ring::data_bytes, size));
    data_ = extent.end;
    if (data_ - run_data_ >= bytes_per_run) {
        end_run();
    }
}

Record& RingWriter::next_record() {
    if (slots_ - run_begin_ == run_.size()) {
        end_run();
    }
    claim(ring_.slot(slots_));
    return run_[slots_++ - run_begin_];
}

void RingWriter::end_run() {
    const std::uint32_t begin = std::exchange(run_begin_, slots_);
    const std::uint32_t length = slots_ - begin;
    run_data_ = data_;
    // Backwards, so that the first is last. The others' stamps are rewritten only so that an old
    // one cannot come true again when positions wrap.
    for (std::uint32_t index = length; index-- > 0;) {
        Ring::Slot& slot = ring_.slot(begin + index);
        slot.record = run_[index];
        slot.stamp.store(index == 0 ? slots_ : begin, std::memory_order_release);
    }
}

bool RingWriter::publish() {
    end_run();
    ring_.published.store(slots_);
    return ring_.consumer_is_awake.load() == 0 && ring_.consumer_is_awake.exchange(1) == 0;
}

bool RingWriter::prepare_to_wait() {
    ring_.producer_waits.store(1);
    return !refresh();
}

bool RingWriter::is_unread(std::uint32_t position) const {
    return static_cast<std::int32_t>(position -
                                     ring_.consumed_slots.load(std::memory_order_relaxed)) > 0;
}

// A look for a second run is a cache miss, which a reader that keeps up can spare itself.
bool RingReader::read(Receiver& receiver) {
    constexpr std::uint32_t few_slots = 16;
    const std::uint32_t first_slot = slots_;
    const std::uint32_t first_data = data_;
    do {
        read_run(receiver);
    } while (is_behind_ && slots_ - first_slot < few_slots && data_ == first_data && has_input());
    is_behind_ = true;
    ring_.consumed_data.store(data_, std::memory_order_release);
    ring_.consumed_slots.store(slots_);
    return ring_.producer_waits.load() != 0 && ring_.producer_waits.exchange(0) != 0;
}

void RingReader::read_run(Receiver& receiver) {
    const std::uint32_t end = slots_ + waiting_run();
    for (std::uint32_t fetched = slots_; slots_ != end;) {
        // Never past the run: those lines are the producer's.
        for (; fetched != end && fetched - slots_ < prefetch_distance; ++fetched) {
            __builtin_prefetch(&ring_.slot(fetched));
        }
        // A copy, so that what is checked cannot change.
        const Record record = ring_.slot(slots_++).record;
        deliver(record, receiver);
    }
}

void RingReader::deliver(const Record& record, Receiver& receiver) {
    if ((record.flags & Record::new_route) != 0) [[unlikely]] {
        route_ = unpack_route(record);
        return;
    }
    // A refused burst's payload is passed over too, or those that follow would get its bytes.
    const Extent extent = Extent::after(data_, std::min(record.size, max_burst_bytes));
    data_ = extent.end;
    Burst burst;
    if (!route_ || record.size > max_burst_bytes || !unpack(record, burst.header)) [[unlikely]] {
        counters_.add(Counter::drop_malformed);
        return;
    }
    burst.payload =
        Payload(record.size > inline_bytes
                    ? Bytes(ring_.data).subspan(extent.begin % Ring::data_bytes, record.size)
                    : Bytes(record.body.data).first(record.size));
    receiver.receive(*route_, burst);
}

bool RingReader::prepare_to_sleep() {
    ring_.consumer_is_awake.store(0);
    // Reading the position orders this after a `publish` that missed the flag.
    std::ignore = ring_.published.load();
    return !has_input();
}

}  // namespace urxe::shm
