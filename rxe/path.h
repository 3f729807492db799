// The way from one shard to one peer: what a link offers the transport.
#pragma once

#include "rxe/transport/congestion_window.h"
#include "rxe/transport/pace.h"
#include "rxe/transport/scheduler.h"
#include "rxe/wire/burst.h"
#include "rxe/wire/plain.h"
#include "rxe/wire/route.h"

#include <cstdint>
#include <memory>

namespace urxe {

// A peer is a destination GID and a block of QP numbers. All QPs that send to it share its path.
class Path : public std::enable_shared_from_this<Path> {
public:
    explicit Path(Medium medium) : medium_(medium), window_(medium) {}
    Path(const Path&) = delete;
    Path& operator=(const Path&) = delete;
    virtual ~Path() = default;

    // The most payload that a burst should have now, which is at least one packet's. A larger one
    // may never find room.
    virtual std::uint32_t burst_limit() { return max_burst_bytes; }

    // Whether `send` can take a burst of this much payload now. After a no, the link has its
    // shard woken when there is room again.
    virtual bool has_room(std::uint32_t bytes) = 0;

    // The same for a UD packet. A stalled receiver must not hold up a QP that has many for long, so
    // in the end a link says yes, and drops.
    virtual bool has_room_for_datagram(std::uint32_t bytes) { return has_room(bytes); }

    // Takes the burst, which may wait for the link's next flush. Without room, it may be dropped.
    virtual void send(const Route& route, const Burst& burst) = 0;
    // The same, and needs room.
    virtual void send_plain(const Route& route, const PlainPacket& packet) {
        send(route, packet.burst());
    }
    // Sends what waits for that flush, if it could be lost with the process. False if some is left.
    virtual bool flush() { return true; }

    // Whether a request may take an ACK along in its header, which then needs no burst of its own.
    [[nodiscard]] virtual bool carries_acks() const { return false; }

    // On a link that can see its peer, `position` marks all that was sent so far, and `is_unread`
    // says that a live peer has yet to get that far.
    [[nodiscard]] virtual std::uint64_t position() const { return 0; }
    [[nodiscard]] virtual bool is_unread(std::uint64_t /*position*/) const { return false; }

    // Whether the peer is gone for good, so that its address needs a new path.
    [[nodiscard]] virtual bool is_broken() const { return false; }

    // Of the link itself. The window's medium may differ: injected faults make it lossy.
    [[nodiscard]] Medium medium() const { return medium_; }
    CongestionWindow& window() { return window_; }
    Pace& pace() { return pace_; }
    Backlog& backlog() { return backlog_; }
    // The QPs that wait to start a long read. They wait apart, so as not to hold up the others.
    Backlog& read_backlog() { return read_backlog_; }

private:
    Medium medium_;
    CongestionWindow window_;
    Pace pace_;
    Backlog backlog_;
    Backlog read_backlog_;
};

// Whoever takes what arrives. The route is as the sender gave it.
class Receiver {
public:
    Receiver() = default;
    Receiver(const Receiver&) = delete;
    Receiver& operator=(const Receiver&) = delete;
    virtual ~Receiver() = default;

    virtual void receive(const Route& route, const Burst& burst) = 0;
    virtual void receive_plain(const Route& route, const PlainPacket& packet) {
        receive(route, packet.burst());
    }
};

// Stands between a shard and its paths, to capture packets or to harm them. What it delays is on
// the wire, as far as the sender knows.
class PacketTap {
public:
    PacketTap() = default;
    PacketTap(const PacketTap&) = delete;
    PacketTap& operator=(const PacketTap&) = delete;
    virtual ~PacketTap() = default;

    [[nodiscard]] virtual bool has_room(const Path& path) const = 0;
    virtual void send(Path& path, const Route& route, const Burst& burst) = 0;
    virtual void note_received(const Route& route, const Burst& burst) = 0;
    // Whether a burst that has arrived is to be dropped unseen.
    virtual bool stops(const Route& route, const Burst& burst) = 0;
};

}  // namespace urxe
