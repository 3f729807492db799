#include "net/shm/ring_writer.h"

#include "rxe/wire/packet.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace urxe::shm {
namespace {

// Kept from bursts with a payload, so that an ACK finds room even when its sender is about to exit.
constexpr std::uint32_t reserved_slots = 32;
// With this much payload a run ends by itself, so that the consumer copies while the producer does.
constexpr std::uint32_t bytes_per_run = 16 * 1024;
constexpr std::uint32_t largest_packet = wire::max_packet_payload;

static_assert(RingMemory::data_bytes >= largest_packet);

// Stores complete in order, each waiting for its cache line. Prefetches fetch lines in parallel.
void claim(const RingMemory::Slot& slot) {
#ifdef __x86_64__
    asm("prefetchw %0" : : "m"(slot));  // which the builtin emits only for named processors
#else
    __builtin_prefetch(&slot, 1);
#endif
}

bool has_reached(std::uint32_t position, std::uint32_t goal) {
    return static_cast<std::int32_t>(position - goal) >= 0;
}

}  // namespace

// It begins beyond any stamp that an earlier producer can have left.
RingWriter::RingWriter(RingMemory& ring, std::uint64_t tag, Chunks& chunks)
    : ring_(ring),
      chunks_(chunks),
      written_(ring.published + 4 * RingMemory::slot_count),
      consumed_(written_),
      consumed_when_full_(written_),
      run_begin_(written_) {
    own_.in_use_until = written_;
    ring.tag = 0;
    ring.published = ring.consumed = written_;
    ring.consumer_waits = 1;
    ring.producer_waits = 0;
    ring.tag = tag;
}

RingWriter::~RingWriter() {
    for (const Buffer& buffer : borrowed_) {
        chunks_.take_back(buffer.chunk);
    }
}

std::uint32_t RingWriter::burst_limit() {
    if (borrowed_.empty() && !chunks_.can_lend(0)) [[unlikely]] {
        refresh_all_borrowers();
        return chunks_.can_lend(0) ? max_burst_bytes : largest_packet;
    }
    return max_burst_bytes;
}

bool RingWriter::has_slots(std::uint32_t bytes) const {
    constexpr std::uint32_t route_and_burst = 2;
    return written_ - consumed_ <=
           RingMemory::slot_count - route_and_burst - (bytes > 0 ? reserved_slots : 0);
}

// Each step reads more lines that other cores write than the one before.
bool RingWriter::make_room(std::uint32_t bytes) {
    if (has_slots(bytes) && borrow_for(bytes)) {
        return true;
    }
    refresh();
    if (has_slots(bytes) && !borrow_for(bytes) && borrowed_.size() < Chunks::most_for_a_ring) {
        refresh_all_borrowers();
    }
    if (has_slots(bytes) && borrow_for(bytes)) {
        return true;
    }
    consumed_when_full_ = consumed_;
    return false;
}

bool RingWriter::borrow_for(std::uint32_t bytes) {
    if (!holds(bytes) && chunks_.can_lend(borrowed_.size())) {
        borrowed_.push_back({PayloadPool::chunk_bytes, written_, chunks_.lend(*this)});
    }
    return holds(bytes);
}

void RingWriter::refresh() {
    consumed_ = ring_.consumed.load();
    if (has_reached(consumed_, own_.in_use_until)) {
        own_.in_use_until = consumed_;  // or in the end it would seem to lie ahead again
        own_.left = RingMemory::data_bytes;
    }
    while (!borrowed_.empty() && has_reached(consumed_, borrowed_.front().in_use_until)) {
        chunks_.take_back(borrowed_.front().chunk);
        borrowed_.erase(borrowed_.begin());
    }
}

void RingWriter::refresh_all_borrowers() {
    for (RingWriter* borrower : chunks_.borrowers()) {
        if (borrower != nullptr) {
            borrower->refresh();
        }
    }
}

void RingWriter::write(const Route& route, const Burst& burst) {
    Record& record = next_record_for(route);
    pack(burst, record);
    if (Payload payload = burst.payload; record.size <= inline_bytes) {
        payload.copy_to(std::span(record.body.data).first(record.size));
    } else {
        write_outside(record, payload);
    }
}

void RingWriter::write(const Route& route, const PlainPacket& packet) {
    Record& record = next_record_for(route);
    pack(packet, record);
    if (record.size <= inline_bytes) {
        move_bytes(record.body.data.data(), packet.data);
    } else {
        write_outside(record, Payload(packet.data));
    }
}

Record& RingWriter::next_record_for(const Route& route) {
    if (route_ != route) [[unlikely]] {
        route_ = route;
        pack(route, next_record());
    }
    return next_record();
}

void RingWriter::write_outside(Record& record, Payload payload) {
    copier_.copy(payload, place_payload(record));
    if ((run_bytes_ += record.size) >= bytes_per_run) {
        end_run();
    }
}

MutableBytes RingWriter::place_payload(Record& record) {
    const bool is_in_pool = fits_in_chunk(record.size);
    Buffer& buffer = is_in_pool ? borrowed_.back() : own_;
    const std::uint32_t end =
        is_in_pool ? (buffer.chunk + 1U) * PayloadPool::chunk_bytes : RingMemory::data_bytes;
    const std::uint32_t offset = end - buffer.left;
    buffer.left -= static_cast<std::uint32_t>((record.size + cache_line - 1) & ~(cache_line - 1));
    buffer.in_use_until = written_;
    if (is_in_pool) {
        record.flags |= Record::in_pool;
    }
    std::memcpy(record.body.data.data(), &offset, sizeof offset);
    return (is_in_pool ? chunks_.bytes() : MutableBytes(ring_.data)).subspan(offset, record.size);
}

Record& RingWriter::next_record() {
    if (written_ - run_begin_ == run_.size()) {
        end_run();
    }
    claim(ring_.slot(written_));
    return run_[written_++ - run_begin_];
}

void RingWriter::end_run() {
    const std::uint32_t begin = std::exchange(run_begin_, written_);
    run_bytes_ = 0;
    // Backwards, so that the first is last. The others' stamps are rewritten only so that an old
    // one cannot come true again when positions wrap.
    for (std::uint32_t index = written_ - begin; index-- > 0;) {
        RingMemory::Slot& slot = ring_.slot(begin + index);
        slot.record = run_[index];
        slot.stamp.store(index == 0 ? written_ : begin, std::memory_order_release);
    }
}

bool RingWriter::publish() {
    end_run();
    ring_.published.store(written_);
    return ring_.consumer_waits.load() != 0 && ring_.consumer_waits.exchange(0) != 0;
}

bool RingWriter::prepare_to_wait() {
    ring_.producer_waits.store(1);
    return ring_.consumed.load() == consumed_when_full_;
}

bool RingWriter::is_unread(std::uint32_t position) const {
    return !has_reached(ring_.consumed.load(std::memory_order_relaxed), position);
}

}  // namespace urxe::shm
