#include "net/udp/inbox.h"

#include "net/udp/socket.h"
#include "net/udp/system_calls.h"
#include "rxe/wire/joiner.h"
#include "rxe/wire/packet.h"

#include <netinet/udp.h>
#include <boost/container/static_vector.hpp>

#include <cstring>

namespace urxe::udp {
namespace {

constexpr std::size_t slot_count = 8;
constexpr std::size_t max_datagram_size = std::size_t{64} * 1024;

// What the kernel says about a datagram. With GRO, that is several packets of one flow.
struct Datagram {
    Route route;
    wire::UdpPorts ports;
    Bytes bytes;
    std::size_t segment_size = 0;  // of each packet but the last
    std::uint32_t overflows = 0;   // the socket's count so far
};

int value_of(const cmsghdr* control) {
    int value = 0;
    std::memcpy(&value, CMSG_DATA(control), sizeof value);
    return value;
}

void read_controls(msghdr& message, Datagram& datagram) {
    for (cmsghdr* control = CMSG_FIRSTHDR(&message); control != nullptr;
         control = CMSG_NXTHDR(&message, control)) {
        const auto is = [control](int level, int type) {
            return control->cmsg_level == level && control->cmsg_type == type;
        };
        if (is(IPPROTO_IP, IP_TTL) || is(IPPROTO_IPV6, IPV6_HOPLIMIT)) {
            datagram.route.hop_limit = static_cast<std::uint8_t>(value_of(control));
        } else if (is(IPPROTO_IP, IP_TOS)) {
            datagram.route.traffic_class = *CMSG_DATA(control);  // the only one that is no int
        } else if (is(IPPROTO_IPV6, IPV6_TCLASS)) {
            datagram.route.traffic_class = static_cast<std::uint8_t>(value_of(control));
        } else if (is(IPPROTO_UDP, UDP_GRO)) {
            datagram.segment_size = value_of(control);
        } else if (is(SOL_SOCKET, SO_RXQ_OVFL)) {
            datagram.overflows = value_of(control);
        }
    }
}

// Where one datagram lands.
class Slot {
public:
    msghdr prepare(MutableBytes buffer) {
        source_ = {};
        buffer_ = {.iov_base = buffer.data(), .iov_len = buffer.size()};
        msghdr message{};
        message.msg_name = source_.data();
        message.msg_namelen = source_.size();
        message.msg_iov = &buffer_;
        message.msg_iovlen = 1;
        message.msg_control = control_.data();
        message.msg_controllen = sizeof control_;
        return message;
    }

    Datagram describe(mmsghdr& message, const Gid& address, std::uint16_t port) const {
        Datagram datagram{
            .route = {.source = source_.gid(), .destination = address},
            .ports = {.source = source_.port(), .destination = port},
            .bytes = {static_cast<const std::byte*>(buffer_.iov_base), message.msg_len},
            .segment_size = message.msg_len};
        read_controls(message.msg_hdr, datagram);
        return datagram;
    }

private:
    SocketAddress source_;
    iovec buffer_{};
    alignas(cmsghdr) std::array<std::byte, 4 * CMSG_SPACE(sizeof(int))> control_{};
};

}  // namespace

struct Inbox::State {
    explicit State(Counters& drops) : counters(drops) {
        for (std::size_t index = 0; index < slot_count; ++index) {
            prepare(index);
        }
    }

    void prepare(std::size_t index) {
        messages[index].msg_hdr = slots[index].prepare(buffers[index]);
    }
    void unpack(const Datagram& datagram, Receiver& receiver);
    void accept(const Route& from, const Burst& packet, Receiver& receiver);
    void deliver(Receiver& receiver);

    Counters& counters;
    std::array<mmsghdr, slot_count> messages{};
    std::array<Slot, slot_count> slots;
    bool is_quiet = false;  // the last read found nothing
    wire::RecentIcrcs icrcs;
    wire::Joiner joiner;
    Route route;  // of what the joiner holds
    // Uninitialised, so that they take memory only once traffic needs them.
    alignas(64) std::array<std::array<std::byte, max_datagram_size>, slot_count> buffers;
};

void Inbox::State::unpack(const Datagram& datagram, Receiver& receiver) {
    icrcs.set_flow(datagram.route, datagram.ports);
    Bytes rest = datagram.bytes;
    std::uint16_t index = 0;
    do {
        const Bytes packet = rest.first(std::min(datagram.segment_size, rest.size()));
        rest = rest.subspan(packet.size());
        if (const std::optional<Burst> burst = wire::decode(packet); !burst) {
            counters.add(Counter::drop_malformed);
        } else if (!icrcs.for_size(packet.size()).verify(packet, index)) {
            counters.add(Counter::drop_icrc);
        } else {
            accept(datagram.route, *burst, receiver);
        }
        ++index;
    } while (!rest.empty());
}

void Inbox::State::accept(const Route& from, const Burst& packet, Receiver& receiver) {
    if (!joiner.empty() && from == route && joiner.add(packet)) {
        return;
    }
    deliver(receiver);
    if (const std::optional<PlainPacket> plain = PlainPacket::of(packet)) {
        receiver.receive_plain(from, *plain);
    } else if (packet.header.last) {
        receiver.receive(from, packet);
    } else {
        route = from;
        joiner.add(packet);
    }
}

void Inbox::State::deliver(Receiver& receiver) {
    if (!joiner.empty()) {
        receiver.receive(route, joiner.take());
    }
}

Inbox::Inbox(Counters& counters) : state_(std::make_unique<State>(counters)) {}

Inbox::~Inbox() = default;

void Inbox::expect_one() {
    state_->is_quiet = true;
}

URXE_HOT bool Inbox::read(ReceiveSocket& socket, Receiver& receiver) {
    State& state = *state_;
    // After silence a datagram likely comes alone, and to look for a second would delay it.
    const std::size_t count = receive_messages(
        socket.descriptor(), std::span(state.messages).first(state.is_quiet ? 1 : slot_count));
    state.is_quiet = count == 0;
    if (count == 0) {
        return false;
    }
    // The socket is not touched once the receiver has run.
    boost::container::static_vector<Datagram, slot_count> datagrams;
    for (std::size_t index = 0; index < count; ++index) {
        datagrams.push_back(
            state.slots[index].describe(state.messages[index], socket.address(), socket.port()));
        state.prepare(index);
    }
    if (const std::uint32_t overflows = datagrams.back().overflows; overflows != 0) {
        state.counters.add(Counter::drop_link_full, socket.note_overflows(overflows));
    }
    for (const Datagram& datagram : datagrams) {
        state.unpack(datagram, receiver);
    }
    state.deliver(receiver);
    return true;
}

}  // namespace urxe::udp
