// The path to another shard of the device.
#pragma once

#include "net/shm/ring_writer.h"
#include "net/shm/segment.h"
#include "rxe/counters.h"
#include "rxe/path.h"

#include <functional>
#include <vector>

namespace urxe::shm {

struct Producer;

// How long a UD sender waits for a receiver that takes nothing, before it drops what is for it.
inline constexpr Duration longest_datagram_stall = std::chrono::milliseconds(500);

class RingPath final : public Path, public ListHook {
public:
    // A sibling is a shard of the same process.
    RingPath(Producer& producer, ShardId consumer, bool is_sibling, Mapped<ShardPage> page,
             Mapped<RingMemory> ring);

    [[nodiscard]] ShardId consumer() const { return consumer_; }
    // From then on the path drops all that it is given.
    void disconnect();
    // The same when the consumer has gone, so that the ring's memory can go too.
    void discard();

    std::uint32_t burst_limit() override;
    bool has_room(std::uint32_t bytes) override;
    bool has_room_for_datagram(std::uint32_t bytes) override;
    void send(const Route& route, const Burst& burst) override;
    void send_plain(const Route& route, const PlainPacket& packet) override;
    [[nodiscard]] bool carries_acks() const override { return true; }
    [[nodiscard]] std::uint64_t position() const override;
    [[nodiscard]] bool is_unread(std::uint64_t position) const override;
    [[nodiscard]] bool is_broken() const override { return !writer_; }

    // False if the path still holds something, and must be published again.
    bool publish();
    // For a path that is full. False if it has room by now.
    bool prepare_to_wait() { return writer_->prepare_to_wait(); }
    // When to try again with the datagram that was refused since the last call, if one was.
    Time take_deadline() { return std::exchange(next_try_, never); }

private:
    struct LateAck {
        Route route;
        Header header;
    };

    bool writer_has_room(std::uint32_t bytes);
    URXE_COLD void send_without_room(const Route& route, const Burst& burst);
    URXE_COLD void write_late_acks();
    void mark_unpublished();

    Producer& producer_;
    ShardId consumer_;
    bool is_sibling_;
    Mapped<ShardPage> page_;
    Mapped<RingMemory> ring_;
    std::optional<RingWriter> writer_;
    bool is_unpublished_ = false;
    // ACKs that found the ring full, and whose QPs could not wait for room.
    std::vector<LateAck> late_acks_;
    Time last_refusal_ = never;
    Duration stalled_for_{};
    std::uint32_t stalled_at_ = 0;  // the consumer's position
    Time next_try_ = never;
};

// What the paths of one shard have in common.
struct Producer {
    using Clock = std::function<Time()>;

    ShardId id;
    Chunks chunks;
    Counters& counters;
    Clock clock;
    std::vector<RingPath*> unpublished;  // with room for all
    List<RingPath> full;
    bool has_fed_sibling = false;
};

}  // namespace urxe::shm
