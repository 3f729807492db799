// The way from this process to one peer: what a link offers the transport.
#pragma once

#include "rxe/transport/scheduler.h"
#include "rxe/transport/window.h"
#include "rxe/wire/burst.h"
#include "rxe/wire/route.h"

#include <cstdint>

namespace urxe {

// A peer is a destination GID and a block of QP numbers. All QPs that send to it share its path.
class Path {
public:
    explicit Path(Medium medium) : window_(medium) {}
    Path(const Path&) = delete;
    Path& operator=(const Path&) = delete;
    virtual ~Path() = default;

    // Whether `send` can take a burst of this much payload now. After a no, the link has its
    // engine woken when there is room again.
    virtual bool has_room(std::uint32_t bytes) = 0;

    // The same for a UD packet. One slow receiver must not hold up a QP that has many, so a link
    // whose room depends on the receiver says yes, and drops.
    virtual bool has_room_for_datagram(std::uint32_t bytes) { return has_room(bytes); }

    // Takes the burst, which may wait for the link's next flush. Without room, it is dropped.
    virtual void send(const Route& route, const Burst& burst) = 0;

    // Whether a request may take an ACK along in its header, which then needs no burst of its own.
    [[nodiscard]] virtual bool carries_acks() const { return false; }

    // Whether the link still holds something that `send` took.
    [[nodiscard]] virtual bool is_holding() const { return false; }

    // A link that can see its peer tells a slow one from a dead one: `position` marks all that was
    // sent so far, and `is_unread` says that a live peer has yet to get that far.
    [[nodiscard]] virtual std::uint64_t position() const { return 0; }
    [[nodiscard]] virtual bool is_unread(std::uint64_t /*position*/) const { return false; }

    // Whether the peer is gone for good, so that its address needs a new path.
    [[nodiscard]] virtual bool is_broken() const { return false; }

    Window& window() { return window_; }
    Backlog& backlog() { return backlog_; }

private:
    Window window_;
    Backlog backlog_;
};

// Whoever takes what arrives. The route is as the sender gave it.
class Receiver {
public:
    Receiver() = default;
    Receiver(const Receiver&) = delete;
    Receiver& operator=(const Receiver&) = delete;
    virtual ~Receiver() = default;

    virtual void receive(const Route& route, const Burst& burst) = 0;
};

}  // namespace urxe
