// The UDP link's receiving half: a socket for each address, polled at the cost of one.
#pragma once

#include "net/udp/inbox.h"

#include <poll.h>

#include <span>
#include <vector>

namespace urxe::udp {

// Traffic mostly comes to one socket. That one is read without asking first, and only every so
// many polls is the kernel asked about them all.
class SocketSet {
public:
    explicit SocketSet(Counters& counters) : inbox_(counters) {}

    // Takes the place of one with the same address.
    void add(ReceiveSocket socket);
    // Closes the sockets of the addresses that the port no longer has.
    void keep_only(const Port& port);

    // Makes one system call if there is nothing.
    bool poll(Receiver& receiver);
    // Has the next poll look at every socket.
    void look_everywhere() { direct_polls_left_ = 0; }
    // The same, unless a sleep on `descriptors` has shown that the usual one is enough.
    void on_waking(std::span<const pollfd> descriptors);

    [[nodiscard]] std::uint32_t count_overflows() const;
    [[nodiscard]] const std::vector<pollfd>& descriptors() const { return descriptors_; }

private:
    bool sweep(Receiver& receiver);
    void list_descriptors();

    Inbox inbox_;
    std::vector<ReceiveSocket> sockets_;
    std::vector<pollfd> descriptors_;  // of those
    std::size_t favourite_ = 0;        // the one that last had something
    unsigned direct_polls_left_ = 0;
    unsigned sweeps_left_ = 0;
};

}  // namespace urxe::udp
