#include "net/engine/network.h"

#include "net/control/relay.h"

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
        links_.push_back(&shm_.emplace(offer, session.doorbell(), session.counters()));
        direct_ = std::make_shared<DirectPath>(device);
        relay_ = std::make_shared<RelayPath>(session);
    }
    if (const std::uint16_t port = session.device().udp_port; port != 0) {
        links_.push_back(&udp_.emplace(port, session.counters()));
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
    const CancellationDeferred deferred;
    URXE_TRY(device_.check_present());
    if (route.destination.is_multicast()) {
        return multicast_;
    }
    return untapped_path_to(route, destination).map([this](std::shared_ptr<Path> path) {
        return tapped_.wrap(std::move(path));
    });
}

Result<std::shared_ptr<Path>> Network::untapped_path_to(const Route& route, Qpn destination) {
    if (shm_ && is_local(route.destination)) {
        if (destination.block() == broker_block) {
            return relay_;
        }
        return device_.owns(destination.block()) ? direct_ : shm_->path_to(route, destination);
    }
    if (!udp_) {
        return fail(ENETUNREACH, "the address {} has gone from this host", route.destination);
    }
    return udp_->path_to(route, destination);
}

// A capture skips the rings: their producers record what they send.
bool Network::poll() {
    const bool found = shm_ && shm_->poll(device_);
    return (udp_ && poll_udp()) || found;
}

// A system call costs ten looks at a ring. So beside rings, a quiet socket waits its turn.
bool Network::poll_udp() {
    constexpr std::uint32_t polls_until_quiet = 256;
    constexpr std::uint32_t turn = 32;
    if (shm_ && shm_->has_producers() && ++quiet_udp_polls_ > polls_until_quiet) {
        if (quiet_udp_polls_ % turn != 0) {
            return false;
        }
        udp_->look_everywhere();
    }
    const bool found = tapped_.poll(*udp_, device_);
    if (found) {
        quiet_udp_polls_ = 0;
    }
    return found;
}

void Network::look_everywhere() {
    quiet_udp_polls_ = 0;
    for (Link* link : links_) {
        link->look_everywhere();
    }
}

void Network::flush() {
    tapped_.release_due();
    if (shm_) {
        shm_->flush();
    }
    if (udp_) {
        udp_->flush();
    }
}

bool Network::prepare_to_sleep(std::vector<pollfd>& descriptors) {
    quiet_udp_polls_ = 0;
    return std::ranges::all_of(links_,
                               [&](Link* link) { return link->prepare_to_sleep(descriptors); });
}

void Network::flush_delayed() {
    tapped_.release_all();
    flush();
}

void Network::add_socket(broker::BlockSocket socket) {
    if (udp_) {
        udp_->add_socket(socket.block, socket.address, std::move(socket.socket));
    }
}

void Network::set_port(const Port& port) {
    tap_.set_port(port);
    if (udp_) {
        udp_->set_port(port);
    }
}

Status Network::accept_ring(broker::event::RingOffered offer) {
    return shm_ ? shm_->accept(std::move(offer.producer), offer.memory) : Status();
}

void Network::drop_peer(broker::ClientId peer) {
    if (shm_) {
        shm_->drop(peer, device_);
    }
}

void Network::close() {
    links_.clear();
    tapped_.discard();
    shm_.reset();
    udp_.reset();
    tap_.set_capture(std::nullopt);
}

}  // namespace urxe
