#include "tests/sim/link.h"

#include "rxe/wire/packet.h"
#include "tests/sim/must.h"

namespace urxe::sim {
namespace {

// Holds what it is given, as far as the network's room goes.
class QueueingLink : public Link {
public:
    QueueingLink(Medium medium, Network& network) : Link(medium), network_(network) {}

    bool has_room(std::uint32_t bytes) override {
        return queue_.empty() || used_ + CongestionWindow::cost(1, bytes) <= network_.room;
    }
    void send(const Route& route, const Burst& burst) override {
        // Only a NAK for an answer that failed does not ask first.
        expect(has_room(burst.payload.size()) || burst.header.operation == Operation::acknowledge,
               "a burst was sent without room");
        queue_.push_back(Parcel::of(route, burst));
        used_ += CongestionWindow::cost(1, burst.payload.size());
    }

protected:
    [[nodiscard]] Network& network() const { return network_; }
    [[nodiscard]] std::size_t queued() const { return queue_.size(); }
    std::vector<Parcel> take_all() {
        used_ = 0;
        return std::exchange(queue_, {});
    }

private:
    Network& network_;
    std::vector<Parcel> queue_;
    std::size_t used_ = 0;
};

class PacketLink final : public QueueingLink {
public:
    explicit PacketLink(Network& network) : QueueingLink(Medium::lossy, network) {}

    bool flush() override {
        for (const Parcel& parcel : take_all()) {
            for (std::string& packet : encode(parcel.route, parcel.burst())) {
                network().launch(parcel.route, std::move(packet));
            }
        }
        return true;
    }
};

class RingLink final : public QueueingLink {
public:
    RingLink(Network& network, const Gid& destination)
        : QueueingLink(Medium::lossless, network), destination_(destination) {}

    bool has_room_for_datagram(std::uint32_t bytes) override {
        return network().drops_datagrams || has_room(bytes);
    }
    void send(const Route& route, const Burst& burst) override {
        if (!network().drops_datagrams || burst.header.service != Service::ud ||
            has_room(burst.payload.size())) {
            QueueingLink::send(route, burst);
        }
    }
    std::uint32_t burst_limit() override { return network().burst_limit; }
    [[nodiscard]] bool carries_acks() const override { return network().carries_acks; }
    [[nodiscard]] std::uint64_t position() const override { return read_ + queued(); }
    [[nodiscard]] bool is_unread(std::uint64_t position) const override { return position > read_; }
    bool drain() override {
        if (queued() == 0 || network().is_stopped(destination_)) {
            return false;
        }
        read_ += queued();
        for (const Parcel& parcel : take_all()) {
            network().deliver(parcel.route, parcel.burst());
        }
        return true;
    }

private:
    Gid destination_;
    std::uint64_t read_ = 0;
};

class DirectLink final : public Link {
public:
    explicit DirectLink(Network& network) : Link(Medium::lossless), network_(network) {}

    bool has_room(std::uint32_t /*bytes*/) override { return true; }
    void send(const Route& route, const Burst& burst) override { network_.deliver(route, burst); }

private:
    Network& network_;
};

}  // namespace

std::shared_ptr<Link> Link::make(Mode mode, Network& network, const Gid& destination) {
    switch (mode) {
        case Mode::packets: return std::make_shared<PacketLink>(network);
        case Mode::bursts: return std::make_shared<RingLink>(network, destination);
        default: return std::make_shared<DirectLink>(network);
    }
}

std::vector<std::string> encode(const Route& route, const Burst& burst) {
    std::vector<std::string> packets;
    for (wire::Encoder encoder(burst); !encoder.done();) {
        std::string& packet = packets.emplace_back(encoder.next_size(), '\0');
        encoder.write_next(std::as_writable_bytes(std::span(packet)),
                           icrc_for(route, packet.size()));
    }
    return packets;
}

}  // namespace urxe::sim
