#include "net/udp/udp_link.h"

#include "net/udp/outbox.h"
#include "net/udp/socket_set.h"

#include <netinet/udp.h>

namespace urxe {

UdpLink::UdpLink(std::uint16_t port, Counters& counters, Warn warn, Offload offload)
    : port_(port),
      offload_(offload),
      sockets_(std::make_unique<udp::SocketSet>(counters)),
      outbox_(
          std::make_unique<udp::Outbox>(port, counters, offload == Offload::on, std::move(warn))) {}

UdpLink::~UdpLink() = default;

void UdpLink::add_socket(const GidEntry& address, Fd socket) {
    udp::try_option(socket, IPPROTO_UDP, UDP_GRO, offload_ == Offload::on ? 1 : 0);
    outbox_->share_socket(address.gid, socket);
    sockets_->add({std::move(socket), address.gid, port_});
}

void UdpLink::set_port(const Port& port) {
    sockets_->keep_only(port);
    outbox_->set_addresses(port.gids);
}

Result<std::shared_ptr<Path>> UdpLink::path_to(const Route& route, Qpn destination) {
    if (route.source.is_ipv4() != route.destination.is_ipv4()) {
        return fail(EINVAL, "source GID {} and destination GID {} are of different IP versions",
                    route.source, route.destination);
    }
    return outbox_->path_to(route, destination);
}

bool UdpLink::poll(Receiver& receiver) {
    return sockets_->poll(receiver);
}

void UdpLink::look_everywhere() {
    sockets_->look_everywhere();
}

void UdpLink::drain(Receiver& receiver) {
    // Enough for a full socket. The bound is against a peer that keeps sending.
    constexpr unsigned most_rounds = 2048;
    unsigned rounds = 0;
    do {
        look_everywhere();
    } while (poll(receiver) && ++rounds < most_rounds);
}

std::uint32_t UdpLink::count_overflows() const {
    return sockets_->count_overflows();
}

bool UdpLink::is_holding() const {
    return outbox_->is_holding();
}

void UdpLink::flush() {
    outbox_->flush();
}

bool UdpLink::prepare_to_sleep(std::vector<pollfd>& descriptors) {
    descriptors.insert(descriptors.end(), sockets_->descriptors().begin(),
                       sockets_->descriptors().end());
    return outbox_->prepare_to_sleep(descriptors);
}

void UdpLink::on_waking(std::span<const pollfd> descriptors) {
    sockets_->on_waking(descriptors);
}

}  // namespace urxe
