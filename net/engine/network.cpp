#include "net/engine/network.h"

#include "net/broker/relay.h"

namespace urxe {
namespace {

// Between QPs of one process: a function call, and one copy.
class DirectPath final : public Path {
public:
    explicit DirectPath(Receiver& receiver) : Path(Medium::lossless), receiver_(receiver) {}

    bool has_room(std::uint32_t /*bytes*/) override { return true; }
    void send(const Route& route, const Burst& burst) override { receiver_.receive(route, burst); }

private:
    Receiver& receiver_;
};

// To the shared XRC targets of this device, which the broker keeps.
class RelayPath final : public Path {
public:
    explicit RelayPath(broker::Session& session) : Path(Medium::lossy), session_(session) {}

    bool has_room(std::uint32_t /*bytes*/) override { return true; }
    void send(const Route& route, const Burst& burst) override {
        if (broker::is_relayable(burst)) {
            broker::cut_for_relay(burst, [&](const Burst& part) { session_.relay(route, part); });
        } else {
            session_.counters().add(Counter::drop_no_peer, burst.header.packets);
        }
    }

private:
    broker::Session& session_;
};

// The broker fans datagrams out to the group's members, and to the network.
class MulticastPath final : public Path {
public:
    explicit MulticastPath(broker::Session& session) : Path(Medium::lossy), session_(session) {}

    bool has_room(std::uint32_t /*bytes*/) override { return true; }
    void send(const Route& route, const Burst& burst) override { session_.multicast(route, burst); }

private:
    broker::Session& session_;
};

}  // namespace

Network::Network(const DeviceOptions& options, broker::Session& session, Device& device)
    : options_(options),
      device_(device),
      tap_(session.counters()),
      multicast_(std::make_shared<MulticastPath>(session)) {
    if (options.link == LinkChoice::automatic) {
        const auto offer = [&session](Block block, const Fd& memory) {
            return session.offer_ring(block, memory);
        };
        links_.push_back(&direct_.emplace(tap_, std::make_shared<DirectPath>(device)).link);
        links_.push_back(&relay_.emplace(tap_, std::make_shared<RelayPath>(session)).link);
        links_.push_back(&shm_.emplace(tap_, offer, session.doorbell(), session.counters()).link);
    }
    if (const std::uint16_t port = session.device().udp_port; port != 0) {
        links_.push_back(&udp_.emplace(tap_, port, session.counters()).link);
    }
    set_port(session.initial_port());
}

Status Network::check_route(const Route& route) const {
    if (options_.netdev.empty() && !route.destination.is_multicast() &&
        !is_local(route.destination)) {
        return fail(ENETUNREACH,
                    "{} is not one of the device's GIDs: to reach other hosts, name the interface "
                    "with `urxe run --netdev IF`",
                    route.destination);
    }
    return {};
}

Result<std::shared_ptr<Path>> Network::path_to(const Route& route, Qpn destination) {
    URXE_TRY(device_.check_present());
    if (route.destination.is_multicast()) {
        return multicast_;
    }
    if (relay_ && destination.block() == broker_block && is_local(route.destination)) {
        return relay_->link.path_to(route, destination);
    }
    if (direct_ && shm_ && is_local(route.destination)) {
        return (device_.owns(destination.block()) ? direct_->link : shm_->link)
            .path_to(route, destination);
    }
    if (!udp_) {
        return fail(ENETUNREACH, "the address {} has gone from this host", route.destination);
    }
    return udp_->link.path_to(route, destination);
}

bool Network::poll() {
    const bool found = shm_ && shm_->link.poll(device_);
    return (udp_ && poll_udp()) || found;
}

// A system call costs as much as ten looks at a ring. So beside rings, a quiet socket waits its
// turn.
bool Network::poll_udp() {
    constexpr std::uint32_t polls_until_quiet = 256;
    constexpr std::uint32_t turn = 32;
    if (shm_ && shm_->inner.has_producers() && ++quiet_udp_polls_ > polls_until_quiet &&
        quiet_udp_polls_ % turn != 0) {
        return false;
    }
    const bool found = udp_->link.poll(device_);
    if (found) {
        quiet_udp_polls_ = 0;
    }
    return found;
}

void Network::look_everywhere() {
    quiet_udp_polls_ = 0;
    for (TappedLink* link : links_) {
        link->look_everywhere();
    }
}

void Network::flush() {
    for (TappedLink* link : links_) {
        link->flush();
    }
}

bool Network::prepare_to_sleep(std::vector<pollfd>& descriptors) {
    quiet_udp_polls_ = 0;
    return std::ranges::all_of(
        links_, [&](TappedLink* link) { return link->prepare_to_sleep(descriptors); });
}

Time Network::deadline() const {
    Time earliest = never;
    for (const TappedLink* link : links_) {
        earliest = std::min(earliest, link->deadline());
    }
    return earliest;
}

void Network::flush_delayed() {
    for (TappedLink* link : links_) {
        link->flush_delayed();
    }
}

void Network::add_socket(broker::BlockSocket socket) {
    if (udp_) {
        udp_->inner.add_socket(socket.block, socket.address, std::move(socket.socket));
    }
}

void Network::set_port(const Port& port) {
    tap_.set_port(port);
    if (udp_) {
        udp_->inner.set_port(port);
    }
}

Status Network::accept_ring(broker::event::RingOffered offer) {
    return shm_ ? shm_->inner.accept(std::move(offer.producer), offer.memory) : Status();
}

void Network::drop_peer(broker::ClientId peer) {
    if (shm_) {
        shm_->inner.drop(peer, device_);
    }
}

void Network::close() {
    links_.clear();
    direct_.reset();
    shm_.reset();
    relay_.reset();
    udp_.reset();
    tap_.set_capture(std::nullopt);
}

}  // namespace urxe
