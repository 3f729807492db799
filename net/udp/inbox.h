// Turns the datagrams that wait at a socket into checked bursts.
#pragma once

#include "net/udp/receive_socket.h"
#include "rxe/counters.h"
#include "rxe/path.h"

#include <memory>

namespace urxe::udp {

// One serves any number of sockets.
class Inbox {
public:
    explicit Inbox(Counters& counters);
    Inbox(const Inbox&) = delete;
    Inbox& operator=(const Inbox&) = delete;
    ~Inbox();

    // Makes one system call, which does not block, and says whether anything had arrived. Bad
    // packets are counted and dropped. The receiver may destroy the socket, but not read from
    // this inbox.
    bool read(ReceiveSocket& socket, Receiver& receiver);
    // The next datagram likely comes alone.
    void expect_one();

private:
    struct State;
    std::unique_ptr<State> state_;
};

}  // namespace urxe::udp
