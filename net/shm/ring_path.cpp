#include "net/shm/ring_path.h"

namespace urxe::shm {
namespace {

// A stall is timed in steps, so that a stop of both processes uses up only one.
constexpr Duration stall_step = std::chrono::milliseconds(25);

}  // namespace

RingPath::RingPath(Producer& producer, ShardId consumer, bool is_sibling, Mapped<ShardPage> page,
                   Mapped<RingMemory> ring)
    : Path(Medium::lossless),
      producer_(producer),
      consumer_(consumer),
      is_sibling_(is_sibling),
      page_(std::move(page)),
      ring_(std::move(ring)),
      writer_(std::in_place, *ring_, RingMemory::tag_of(producer.id, consumer), producer.chunks) {}

void RingPath::disconnect() {
    unlink();
    std::erase(producer_.unpublished, this);
    writer_.reset();
    ring_ = {};
    page_ = {};
}

void RingPath::discard() {
    ring_.discard();
    disconnect();
}

std::uint32_t RingPath::burst_limit() {
    return writer_ ? writer_->burst_limit() : max_burst_bytes;
}

bool RingPath::writer_has_room(std::uint32_t bytes) {
    if (writer_->has_room(bytes)) [[likely]] {
        return true;
    }
    if (!is_linked()) {
        producer_.full.push_back(*this);
    }
    return false;
}

URXE_HOT bool RingPath::has_room(std::uint32_t bytes) {
    return !writer_ || writer_has_room(bytes);
}

bool RingPath::has_room_for_datagram(std::uint32_t bytes) {
    if (has_room(bytes)) [[likely]] {
        return true;
    }
    const Time now = producer_.clock();
    if (last_refusal_ == never || stalled_at_ != writer_->consumed()) {
        stalled_at_ = writer_->consumed();
        stalled_for_ = {};
    } else {
        stalled_for_ += std::min(now - last_refusal_, 2 * stall_step);
    }
    last_refusal_ = now;
    const bool gives_up = stalled_for_ >= longest_datagram_stall;
    next_try_ = gives_up ? never : now + stall_step;
    return gives_up;
}

URXE_HOT void RingPath::send(const Route& route, const Burst& burst) {
    if (!writer_ || !writer_->has_room(burst.payload.size())) [[unlikely]] {
        send_without_room(route, burst);
        return;
    }
    writer_->write(route, burst);
    mark_unpublished();
}

URXE_HOT void RingPath::send_plain(const Route& route, const PlainPacket& packet) {
    if (!writer_) [[unlikely]] {
        send_without_room(route, packet.burst());
        return;
    }
    writer_->write(route, packet);
    mark_unpublished();
}

void RingPath::send_without_room(const Route& route, const Burst& burst) {
    if (writer_ && burst.header.operation == Operation::acknowledge) {
        late_acks_.push_back({route, burst.header});
        mark_unpublished();
    } else {
        producer_.counters.add(writer_ ? Counter::drop_link_full : Counter::drop_no_peer,
                               burst.header.packets);
    }
}

void RingPath::write_late_acks() {
    auto ack = late_acks_.begin();
    for (; ack != late_acks_.end() && writer_has_room(0); ++ack) {
        writer_->write(ack->route, {ack->header});
    }
    late_acks_.erase(late_acks_.begin(), ack);
}

void RingPath::mark_unpublished() {
    if (!std::exchange(is_unpublished_, true)) {
        producer_.unpublished.push_back(this);
    }
}

bool RingPath::publish() {
    if (!late_acks_.empty()) [[unlikely]] {
        write_late_acks();
    }
    if (writer_->publish()) {
        page_->knock(producer_.id.area);
    }
    producer_.has_fed_sibling |= is_sibling_;
    is_unpublished_ = !late_acks_.empty();
    return !is_unpublished_;
}

std::uint64_t RingPath::position() const {
    return writer_ ? writer_->position() : 0;
}

bool RingPath::is_unread(std::uint64_t position) const {
    return writer_ && writer_->is_unread(static_cast<std::uint32_t>(position));
}

}  // namespace urxe::shm
