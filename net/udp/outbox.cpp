#include "net/udp/outbox.h"

#include "net/os/log.h"

#include <algorithm>
#include <bitset>

namespace urxe::udp {
namespace {

// With this many paths gathering, another one makes them send, which bounds the batches' memory.
constexpr std::size_t max_gathering_paths = 16;

// The errors by which a kernel, a route or a device declines GSO. Each has other causes too.
bool may_be_about_segmenting(int code) {
    return code == EINVAL || code == EIO || code == EMSGSIZE || code == EOPNOTSUPP;
}

}  // namespace

class Outbox::UdpPath final : public Path {
public:
    UdpPath(Outbox& outbox, const SendSocket& socket)
        : Path(Medium::lossy), outbox_(outbox), segments_(outbox.offload_ && socket.can_segment()) {
        lanes_.fill(&socket);
    }

    // The first flow keeps the socket that the path was made with.
    void open_lane(const Route& route, Qpn destination) {
        const std::size_t lane = lane_of(route, destination);
        if (!opened_[lane] && opened_.any()) {
            if (const auto* own = outbox_.sources_.for_another_flow(route, weak_from_this())) {
                lanes_[lane] = own;
            }
        }
        opened_.set(lane);
    }

    bool has_room(std::uint32_t bytes) override {
        if (batch_ && !is_blocked_ && !batch_->has_room(bytes)) {
            transmit();
        }
        return !is_blocked_;
    }

    URXE_HOT void send(const Route& route, const Burst& burst) override {
        if (!has_room(burst.payload.size())) {
            outbox_.counters_.add(Counter::drop_link_full, burst.header.packets);
            return;
        }
        if (!batch_) {
            begin_batch();
        }
        const SendSocket& socket = *lanes_[lane_of(route, burst.header.destination)];
        for (wire::Encoder encoder(burst);; transmit()) {
            batch_->add(socket, route, outbox_.ifindex_of(route.source), encoder, !is_blocked_);
            if (encoder.done()) {
                return;
            }
        }
    }

    bool flush() override {
        if (batch_) {
            transmit();
        }
        return !is_blocked_;
    }

    [[nodiscard]] bool is_blocked() const { return is_blocked_; }
    [[nodiscard]] int descriptor() const { return batch_->front().socket->descriptor(); }

    // Sends the batch and gives it up, unless the socket is full.
    std::unique_ptr<Batch> finish() {
        transmit();
        return is_blocked_ ? nullptr : std::move(batch_);
    }

private:
    // Odd, so that neither consecutive numbers nor multiples of 16 share a lane.
    static constexpr std::size_t lane_count = 9;
    static std::size_t lane_of(const Route& route, Qpn destination) {
        return (route.flow_label != 0 ? route.flow_label : destination.value()) % lane_count;
    }

    URXE_APART void begin_batch() {
        batch_ = outbox_.take_batch();
        reset_batch();
        outbox_.holders_.push_back(std::static_pointer_cast<UdpPath>(shared_from_this()));
    }
    void reset_batch() { batch_->reset(outbox_.port_, segments_); }
    URXE_APART void transmit();
    URXE_COLD void drop_front(int code);

    Outbox& outbox_;
    std::array<const SendSocket*, lane_count> lanes_{};
    std::bitset<lane_count> opened_;
    std::unique_ptr<Batch> batch_;
    bool segments_;
    bool is_blocked_ = false;
    int last_refusal_ = 0;  // each cause is logged once, not once a packet
};

URXE_HOT void Outbox::UdpPath::transmit() {
    bool suspects_segmenting = false;
    while (!batch_->empty()) {
        const std::size_t sent = batch_->front().socket->send(batch_->messages());
        const int code = sent > 0 ? 0 : errno;
        if (code == EAGAIN) {
            is_blocked_ = true;
            return;
        }
        const bool is_retry = std::exchange(suspects_segmenting, false);
        if (code == 0) {
            batch_->remove(sent);
            segments_ = segments_ && !is_retry;
        } else if (batch_->is_segmented(batch_->front()) && may_be_about_segmenting(code)) {
            batch_->stop_segmenting();
            suspects_segmenting = true;
        } else {
            drop_front(code);
        }
    }
    outbox_.room_was_made_ |= std::exchange(is_blocked_, false);
    reset_batch();
}

void Outbox::UdpPath::drop_front(int code) {
    const Batch::Run& run = batch_->front();
    outbox_.counters_.add(Counter::send_err, batch_->is_segmented(run) ? run.packets : 1);
    if (std::exchange(last_refusal_, code) != code) {
        // A firewall or a full queue is ordinary loss, and not worth a warning.
        const bool is_loss = code == EPERM || code == ENOBUFS;
        const std::string reason = explain_refusal(code, run.route, run.segment_size).reason;
        is_loss ? log::info("{}", reason) : outbox_.warn_(reason);
    }
    batch_->remove(1);
}

Outbox::Outbox(std::uint16_t port, Counters& counters, bool offload, Warn warn)
    : port_(port), counters_(counters), offload_(offload), warn_(std::move(warn)) {}

Outbox::~Outbox() = default;

void Outbox::share_socket(const Gid& address, const Fd& socket) {
    sources_.share(address, SendSocket::borrow(socket, address, port_));
}

void Outbox::set_addresses(const std::vector<GidEntry>& addresses) {
    addresses_ = addresses;
    sources_.keep_only(addresses);
}

Result<std::shared_ptr<Path>> Outbox::path_to(const Route& route, Qpn destination) {
    const std::tuple key(route.source, route.destination, destination.block());
    auto known = paths_.find(key);
    if (known == paths_.end()) {
        const Result<const SendSocket*> socket = sources_.for_block(route, destination.block());
        URXE_TRY(socket);
        sweep_paths();
        known = paths_.emplace(key, std::make_shared<UdpPath>(*this, **socket)).first;
    }
    std::shared_ptr<UdpPath> path = known->second;
    path->open_lane(route, destination);
    return path;
}

void Outbox::sweep_paths() {
    if (paths_.size() > 2 * paths_after_sweep_ + block_count) {
        std::erase_if(paths_, [](const auto& entry) { return entry.second.use_count() == 1; });
        paths_after_sweep_ = paths_.size();
    }
}

std::uint32_t Outbox::ifindex_of(const Gid& source) const {
    const auto entry = std::ranges::find(addresses_, source, &GidEntry::gid);
    return entry != addresses_.end() ? entry->ifindex : 0;
}

std::unique_ptr<Batch> Outbox::take_batch() {
    if (spare_batches_.empty() && holders_.size() >= max_gathering_paths) {
        flush();
    }
    if (spare_batches_.empty()) {
        return std::make_unique<Batch>();
    }
    std::unique_ptr<Batch> batch = std::move(spare_batches_.back());
    spare_batches_.pop_back();
    return batch;
}

void Outbox::flush() {
    std::erase_if(holders_, [this](const std::shared_ptr<UdpPath>& path) {
        std::unique_ptr<Batch> batch = path->finish();
        if (batch && spare_batches_.size() < max_gathering_paths) {
            spare_batches_.push_back(std::move(batch));
        }
        return !path->is_blocked();
    });
}

bool Outbox::prepare_to_sleep(std::vector<pollfd>& descriptors) {
    flush();
    for (const std::shared_ptr<UdpPath>& path : holders_) {
        descriptors.push_back({.fd = path->descriptor(), .events = POLLOUT});
    }
    return !std::exchange(room_was_made_, false);
}

}  // namespace urxe::udp
