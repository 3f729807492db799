#include "net/shm/ring_reader.h"

#include <cstring>
#include <tuple>

namespace urxe::shm {
namespace {

// Far enough for a line to arrive from the other core before its turn.
constexpr std::uint32_t prefetch_distance = 12;

}  // namespace

// A look for a second run is a cache miss, which a reader that keeps up can spare itself.
bool RingReader::read(Receiver& receiver) {
    constexpr std::uint32_t few_slots = 16;
    const std::uint32_t first = position_;
    has_copied_ = false;
    do {
        read_run(receiver);
    } while (is_behind_ && position_ - first < few_slots && !has_copied_ && has_input());
    is_behind_ = true;
    ring_.consumed.store(position_);
    return ring_.producer_waits.load() != 0 && ring_.producer_waits.exchange(0) != 0;
}

void RingReader::read_run(Receiver& receiver) {
    const std::uint32_t end = position_ + ring_.run_at(position_);
    for (std::uint32_t fetched = position_ + 1; position_ != end;) {
        // Never past the run: those lines are the producer's.
        for (; fetched != end && fetched - position_ < prefetch_distance; ++fetched) {
            __builtin_prefetch(&ring_.slot(fetched));
        }
        // A copy, so that what is checked cannot change.
        const Record record = ring_.slot(position_++).record;
        deliver(record, receiver);
    }
}

void RingReader::deliver(const Record& record, Receiver& receiver) {
    if ((record.flags & Record::plain) == 0) {
        deliver_other(record, receiver);
    } else if (PlainPacket packet{payload_of(record).value_or(Bytes())};
               route_ && !packet.data.empty() && unpack(record, packet)) [[likely]] {
        receiver.receive_plain(*route_, packet);
    } else {
        counters_.add(Counter::drop_malformed);
    }
}

URXE_HOT void RingReader::deliver_other(const Record& record, Receiver& receiver) {
    if ((record.flags & Record::new_route) != 0) [[unlikely]] {
        route_ = unpack_route(record);
        return;
    }
    if (const std::optional<Bytes> payload = payload_of(record); route_ && payload) [[likely]] {
        if (Burst burst{{}, Payload(*payload)}; unpack(record, burst.header)) [[likely]] {
            receiver.receive(*route_, burst);
            return;
        }
    }
    counters_.add(Counter::drop_malformed);
}

std::optional<Bytes> RingReader::payload_of(const Record& record) {
    if (record.size <= inline_bytes) {
        return Bytes(record.body.data).first(record.size);
    }
    has_copied_ = true;
    const Bytes room = (record.flags & Record::in_pool) != 0 ? Bytes(pool_.bytes) : ring_.data;
    std::uint32_t offset = 0;
    std::memcpy(&offset, record.body.data.data(), sizeof offset);
    if (record.size > max_burst_bytes || std::size_t{offset} + record.size > room.size())
        [[unlikely]] {
        return std::nullopt;
    }
    return room.subspan(offset, record.size);
}

bool RingReader::prepare_to_wait() {
    ring_.consumer_waits.store(1);
    // Reading the position orders this after a `publish` that missed the flag.
    std::ignore = ring_.published.load();
    return !has_input();
}

}  // namespace urxe::shm
