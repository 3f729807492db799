// The link that speaks RoCEv2 through the kernel's UDP sockets.
#pragma once

#include "base/error.h"
#include "net/os/fd.h"
#include "rxe/counters.h"
#include "rxe/path.h"
#include "rxe/port.h"

#include <poll.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <span>

namespace urxe {

namespace udp {
class Outbox;
class SocketSet;
}  // namespace udp

// No call blocks. The link outlives its paths' use.
class UdpLink {
public:
    // Whether to let the kernel cut and merge datagrams (GSO and GRO), where it can.
    enum class Offload : bool { off, on };

    using Warn = std::function<void(std::string_view)>;

    UdpLink(std::uint16_t port, Counters& counters, Warn warn, Offload offload = Offload::on);
    ~UdpLink();

    // Takes a socket that the broker has granted, in place of any that the address had. It serves
    // as long as the port has that address.
    void add_socket(const GidEntry& address, Fd socket);
    void set_port(const Port& port);

    Result<std::shared_ptr<Path>> path_to(const Route& route, Qpn destination);

    // Delivers a bounded amount of what has arrived, and says whether there was any. The receiver
    // may send meanwhile.
    bool poll(Receiver& receiver);
    // To save time, `poll` looks at quiet sockets only in turn. This has the next one miss none.
    void look_everywhere();
    // Delivers all that has arrived by now.
    void drain(Receiver& receiver);
    // A running count of the datagrams for which the sockets had no room.
    [[nodiscard]] std::uint32_t count_overflows() const;

    void flush();
    [[nodiscard]] bool is_holding() const;

    // Adds the descriptors that become ready when there is input, or room after a shortage.
    // Returns false if there is work already.
    bool prepare_to_sleep(std::vector<pollfd>& descriptors);
    // Has the next poll go to those that are ready.
    void on_waking(std::span<const pollfd> descriptors);

private:
    std::uint16_t port_;
    Offload offload_;
    std::unique_ptr<udp::SocketSet> sockets_;
    std::unique_ptr<udp::Outbox> outbox_;
};

}  // namespace urxe
