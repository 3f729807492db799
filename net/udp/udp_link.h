// The link that speaks RoCEv2 through the kernel's UDP sockets.
#pragma once

#include "net/link.h"
#include "net/os/fd.h"
#include "rxe/counters.h"
#include "rxe/port.h"

#include <cstdint>
#include <memory>

namespace urxe {

namespace udp {
class Outbox;
class SocketSet;
}  // namespace udp

class UdpLink final : public Link {
public:
    // Whether to let the kernel cut and merge datagrams (GSO and GRO), where it can.
    enum class Offload : bool { off, on };

    UdpLink(std::uint16_t port, Counters& counters, Offload offload = Offload::on);
    ~UdpLink() override;

    // Takes a socket that the broker has granted. It serves as long as the port has its address.
    void add_socket(Block block, const GidEntry& address, Fd socket);
    void set_port(const Port& port);

    Result<std::shared_ptr<Path>> path_to(const Route& route, Qpn destination) override;
    bool poll(Receiver& receiver) override;
    void look_everywhere() override;
    void flush() override;
    bool prepare_to_sleep(std::vector<pollfd>& descriptors) override;

private:
    std::uint16_t port_;
    Offload offload_;
    std::unique_ptr<udp::SocketSet> sockets_;
    std::unique_ptr<udp::Outbox> outbox_;
};

}  // namespace urxe
