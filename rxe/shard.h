// A part of a device that one thread at a time drives: QPs that share CQs, with their scheduler,
// timers and paths. Packets and time enter here.
#pragma once

#include "rxe/counters.h"
#include "rxe/host.h"
#include "rxe/memory/recent_targets.h"
#include "rxe/transport/inquiry.h"
#include "rxe/transport/scheduler.h"
#include "rxe/transport/timers.h"

#include <vector>

namespace urxe {

class Device;

// Not thread-safe, but shards do not touch each other, and only read what the device keeps.
class Shard final : public Receiver {
public:
    // `index` counts the device's shards from 0.
    Shard(Device& device, std::size_t index, Links& links, Counters& counters);

    [[nodiscard]] std::size_t index() const { return index_; }
    [[nodiscard]] Links& links() const { return links_; }
    [[nodiscard]] Counters& counters() const { return counters_; }
    Scheduler& scheduler() { return scheduler_; }
    Timers& timers() { return timers_; }
    Inquiries& inquiries() { return inquiries_; }
    RecentTargets& recent_targets() { return recent_targets_; }

    // For whoever drives it

    void receive(const Route& route, const Burst& burst) override;
    void receive_plain(const Route& route, const PlainPacket& packet) override;
    [[nodiscard]] bool has_output() const {
        return scheduler_.has_ready() || scheduler_.has_waiting() || is_unflushed_;
    }
    [[nodiscard]] bool is_unflushed() const { return is_unflushed_; }
    // Sends a bounded amount of what is ready, and says whether there was any.
    bool transmit();
    // Null while there are no faults and no capture.
    void set_tap(PacketTap* tap) { tap_ = tap; }
    [[nodiscard]] bool is_tapped() const { return tap_ != nullptr; }
    void keep_to_general_path() { may_go_straight_ = false; }
    // Call now and then. It records that all ACKs have left, so that the broker does not send them
    // again when the process ends.
    void confirm_acks();

    // For the transport

    bool has_room(Path& path, std::uint32_t bytes) {
        return (tap_ == nullptr || tap_->has_room(path)) && path.has_room(bytes);
    }
    bool has_room_for_datagram(Path& path, std::uint32_t bytes) {
        return (tap_ == nullptr || tap_->has_room(path)) && path.has_room_for_datagram(bytes);
    }
    // Faults and captures are about packets, and an ACK is one.
    [[nodiscard]] bool carries_acks(const Path& path) const {
        return tap_ == nullptr && path.carries_acks();
    }
    void send(Path& path, const Route& route, const Burst& burst);
    // Whether nothing needs to see each packet as a burst. Only then may one `send_plain`.
    [[nodiscard]] bool goes_straight() const;
    void send_plain(Path& path, const Route& route, const PlainPacket& packet);
    void note_ack(OwedAck& owed, Psn psn, std::uint32_t msn) {
        owed.note(psn, msn, ack_epoch_);
        has_noted_acks_ = true;
    }

    // A request may be delivered, and answered, inside the call that sends it. So each role has
    // its own room for a burst.
    MutableBytes scratch(Sender::Role role);

private:
    friend class Device;
    friend class ShardMember;

    URXE_APART void receive_as_burst(const Route& route, const PlainPacket& packet);

    Device& device_;
    std::size_t index_;
    Links& links_;
    Counters& counters_;
    AckEpoch& ack_epoch_;
    PacketTap* tap_ = nullptr;
    bool may_go_straight_;
    bool is_unflushed_ = false;
    bool has_noted_acks_ = false;
    std::size_t members_ = 0;

    Scheduler scheduler_;
    Timers timers_;
    Inquiries inquiries_;
    RecentTargets recent_targets_;
    std::unique_ptr<std::array<std::byte, std::size_t{2} * max_burst_bytes>> scratch_;
};

// A CQ or an SRQ. It gets its shard with its first QP, since programs often make all of their
// queues in one thread, and then hand them out.
class ShardMember {
public:
    ShardMember() = default;
    ShardMember(const ShardMember&) = delete;
    ShardMember& operator=(const ShardMember&) = delete;
    ~ShardMember() {
        if (Shard* joined = shard()) {
            --joined->members_;
        }
    }

    // Null until then. Needs no lock.
    [[nodiscard]] Shard* shard() const { return shard_.load(std::memory_order_acquire); }

private:
    friend class Device;

    void join(Shard& shard) {
        ++shard.members_;
        shard_.store(&shard, std::memory_order_release);
    }

    std::atomic<Shard*> shard_ = nullptr;
};

}  // namespace urxe
