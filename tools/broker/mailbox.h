// The broker's end of a socket to a client. It never waits for the client, and holds only so much.
#pragma once

#include "net/control/packet.h"
#include "tools/broker/event_loop.h"

#include <deque>

namespace urxe::broker {

class Mailbox {
public:
    Mailbox(EventLoop& loop, Fd socket)
        : socket_(std::move(socket)),
          watch_(loop, socket_.get()),
          retry_(loop, [this] { flush(); }) {}

    [[nodiscard]] int descriptor() const { return socket_.get(); }
    Watch& watch() { return watch_; }

    // What the socket has no room for waits here. If that grows far past congestion, or the socket
    // fails, it is shut down, which both ends see as a hang-up.
    void send(Packet packet);

    // Packets give way first, so that a flood leaves room for the rest.
    [[nodiscard]] bool should_drop_packets() const { return weight_ > congested_weight / 4 * 3; }
    // Whether to keep back all that the client can do without.
    [[nodiscard]] bool is_congested() const { return weight_ > congested_weight; }

private:
    static constexpr std::size_t congested_weight = std::size_t{32} << 20;

    void flush();
    void shut_down();

    Fd socket_;
    Watch watch_;
    Timer retry_;
    std::deque<Packet> waiting_;
    std::size_t weight_ = 0;
};

}  // namespace urxe::broker
