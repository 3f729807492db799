#include "net/udp/packet_sender.h"

#include "rxe/wire/packet.h"

namespace urxe::udp {

Status PacketSender::send(const Route& route, std::uint32_t ifindex, const Burst& burst) {
    std::optional<SendSocket>& socket = route.destination.is_ipv4() ? ipv4_ : ipv6_;
    if (!socket) {
        Result<SendSocket> opened = SendSocket::open(route.destination);
        URXE_TRY(opened);
        socket = std::move(*opened);
    }
    std::array<std::byte, wire::max_packet_size> buffer;
    for (wire::Encoder encoder(burst); !encoder.done();) {
        const MutableBytes packet = std::span(buffer).first(encoder.next_size());
        encoder.write_next(packet, wire::Icrc(route, {socket->port(), port_}, packet.size()));
        Envelope envelope;
        mmsghdr message{.msg_hdr = envelope.address(*socket, route, ifindex, port_, packet)};
        if (socket->send({&message, 1}) == 0) {
            return Failure(explain_refusal(errno, route, packet.size()));
        }
    }
    return {};
}

}  // namespace urxe::udp
