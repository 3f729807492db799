#include "net/shm/shm_link.h"

#include "net/os/doorbell.h"
#include "net/os/mapping.h"
#include "net/shm/ring.h"

namespace urxe {
namespace {

constexpr std::uint32_t polls_until_inactive = 4096;

}  // namespace

class ShmLink::Outbound final : public Path {
public:
    // Without a connection the path is broken, and drops all that it is given.
    explicit Outbound(ShmLink& link) : Path(Medium::lossless), link_(link) {}

    void connect(Mapping memory, broker::Peer consumer) {
        memory_ = std::move(memory);
        consumer_ = std::move(consumer);
        writer_.emplace(memory_.as<shm::Ring>());
    }
    void disconnect() {
        writer_.reset();
        memory_ = {};
        consumer_.doorbell.reset();
    }
    [[nodiscard]] broker::ClientId consumer() const { return consumer_.id; }

    bool has_room(std::uint32_t bytes) override {
        if (!writer_ || writer_->has_room(bytes)) [[likely]] {
            return true;
        }
        lacks_room_ = true;
        return false;
    }
    bool has_room_for_datagram(std::uint32_t /*bytes*/) override { return true; }
    [[nodiscard]] bool carries_acks() const override { return true; }

    URXE_HOT void send(const Route& route, const Burst& burst) override {
        if (!writer_ || !writer_->has_room(burst.payload.size())) [[unlikely]] {
            link_.counters_.add(writer_ ? Counter::drop_link_full : Counter::drop_no_peer,
                                burst.header.packets);
            return;
        }
        writer_->write(route, burst);
        if (!std::exchange(is_unpublished_, true)) {
            link_.unpublished_.push_back(this);
        }
    }

    void publish() {
        is_unpublished_ = false;
        if (writer_ && writer_->publish()) {
            ring_doorbell(consumer_.doorbell.get());
        }
    }
    bool prepare_to_sleep() {
        return !std::exchange(lacks_room_, false) || !writer_ || writer_->prepare_to_wait();
    }

    [[nodiscard]] std::uint64_t position() const override {
        return writer_ ? writer_->position() : 0;
    }
    [[nodiscard]] bool is_unread(std::uint64_t position) const override {
        return writer_ && writer_->is_unread(static_cast<std::uint32_t>(position));
    }
    [[nodiscard]] bool is_broken() const override { return !writer_; }

private:
    ShmLink& link_;
    Mapping memory_;
    broker::Peer consumer_;
    std::optional<shm::RingWriter> writer_;
    bool is_unpublished_ = false;
    bool lacks_room_ = false;
};

struct ShmLink::Inbound {
    Inbound(Mapping mapped, broker::Peer peer, Counters& counters)
        : memory(std::move(mapped)),
          producer(std::move(peer)),
          reader(memory.as<shm::Ring>(), counters) {}

    Mapping memory;
    broker::Peer producer;
    shm::RingReader reader;
    std::uint32_t empty_polls = 0;
};

ShmLink::ShmLink(Offer offer, int doorbell, Counters& counters)
    : offer_(std::move(offer)), doorbell_(doorbell), counters_(counters) {}

ShmLink::~ShmLink() {
    for (const auto& [block, path] : outbound_) {
        path->disconnect();
    }
}

Result<std::shared_ptr<Path>> ShmLink::path_to(const Route& /*route*/, Qpn destination) {
    if (const auto known = outbound_.find(destination.block()); known != outbound_.end()) {
        return known->second;
    }
    auto memory = create_shared_memory("urxe-ring", sizeof(shm::Ring));
    URXE_TRY(memory);
    auto mapping = Mapping::of_shared_memory(*memory, sizeof(shm::Ring));
    URXE_TRY(mapping);
    auto path = std::make_shared<Outbound>(*this);
    unpublished_.reserve(outbound_.size() + 1);
    auto consumer = offer_(destination.block(), *memory);
    // As on a network, sending to a QP that is not there is no error.
    if (!consumer && consumer.error().code == ESRCH) {
        return path;
    }
    URXE_TRY(consumer);
    path->connect(std::move(*mapping), std::move(*consumer));
    outbound_.emplace(destination.block(), path);
    return path;
}

Status ShmLink::accept(broker::Peer producer, const Fd& memory) {
    auto mapping = Mapping::of_shared_memory(memory, sizeof(shm::Ring));
    URXE_TRY(mapping);
    inbound_.push_back(
        std::make_unique<Inbound>(std::move(*mapping), std::move(producer), counters_));
    activate(inbound_.size() - 1);
    return {};
}

void ShmLink::drop(broker::ClientId peer, Receiver& receiver) {
    for (const std::unique_ptr<Inbound>& inbound : inbound_) {
        // Bounded, in case something that outlived the peer still writes.
        for (unsigned reads = 0; inbound->producer.id == peer && inbound->reader.has_input() &&
                                 reads < shm::Ring::slot_count;
             ++reads) {
            read(*inbound, receiver);
        }
    }
    std::erase_if(inbound_, [peer](const auto& inbound) { return inbound->producer.id == peer; });
    look_everywhere();

    flush();
    std::erase_if(outbound_, [peer](const auto& entry) {
        const bool is_gone = entry.second->consumer() == peer;
        if (is_gone) {
            entry.second->disconnect();
        }
        return is_gone;
    });
}

void ShmLink::read(Inbound& inbound, Receiver& receiver) {
    inbound.empty_polls = 0;
    if (inbound.reader.read(receiver)) {
        ring_doorbell(inbound.producer.doorbell.get());
    }
}

void ShmLink::activate(std::size_t index) {
    inbound_[index]->empty_polls = 0;
    std::swap(inbound_[index], inbound_[active_++]);
}

URXE_HOT bool ShmLink::poll(Receiver& receiver) {
    if (active_ < inbound_.size()) {
        turn_ = std::max(active_, turn_ + 1 < inbound_.size() ? turn_ + 1 : 0);
        if (inbound_[turn_]->reader.has_input()) {
            activate(turn_);
        }
    }
    bool found = false;
    for (std::size_t index = 0; index < active_;) {
        Inbound& inbound = *inbound_[index];
        if (inbound.reader.has_input()) {
            read(inbound, receiver);
            found = true;
        } else if (++inbound.empty_polls >= polls_until_inactive) {
            std::swap(inbound_[index], inbound_[--active_]);
            continue;
        }
        ++index;
    }
    return found;
}

void ShmLink::look_everywhere() {
    active_ = inbound_.size();
}

URXE_HOT void ShmLink::flush() {
    for (Outbound* path : unpublished_) {
        path->publish();
    }
    unpublished_.clear();
}

bool ShmLink::prepare_to_sleep(std::vector<pollfd>& descriptors) {
    silence_doorbell(doorbell_);
    descriptors.push_back({doorbell_, POLLIN, 0});
    look_everywhere();
    bool may_sleep = true;
    for (const std::unique_ptr<Inbound>& inbound : inbound_) {
        may_sleep = may_sleep && inbound->reader.prepare_to_sleep();
    }
    for (const auto& [block, path] : outbound_) {
        may_sleep = may_sleep && path->prepare_to_sleep();
    }
    return may_sleep;
}

}  // namespace urxe
