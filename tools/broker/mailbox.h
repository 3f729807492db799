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

    // Whether to drop packets. They give way first, so that a flood leaves room for the rest.
    [[nodiscard]] bool is_crowded() const { return weight_ > congestion / 4 * 3; }
    // Whether to keep back all that the client can do without.
    [[nodiscard]] bool is_congested() const { return weight_ > congestion; }

private:
    static constexpr std::size_t congestion = std::size_t{32} << 20;

    void flush();
    void break_off();

    Fd socket_;
    Watch watch_;
    Timer retry_;
    std::deque<Packet> waiting_;
    std::size_t weight_ = 0;
};

}  // namespace urxe::broker
