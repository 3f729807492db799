#include "net/udp/outbox.h"

#include "net/os/log.h"

#include <algorithm>

namespace urxe::udp {
namespace {

// With this many paths gathering, another one makes them send, which bounds the batches' memory.
constexpr std::size_t max_gathering_paths = 16;

// The errors by which a kernel, a route or a device declines GSO. Each has other causes too.
bool may_be_about_segmenting(int code) {
    return code == EINVAL || code == EIO || code == EMSGSIZE || code == EOPNOTSUPP;
}

}  // namespace

class Outbox::UdpPath final : public Path, public std::enable_shared_from_this<UdpPath> {
public:
    UdpPath(Outbox& outbox, std::shared_ptr<SendSocket> socket)
        : Path(Medium::lossy),
          outbox_(outbox),
          socket_(std::move(socket)),
          segments_(outbox.offload_ && socket_->can_segment()) {}

    bool has_room(std::uint32_t bytes) override {
        if (batch_ && !is_blocked_ && !batch_->has_room(bytes)) {
            transmit();
        }
        return !is_blocked_;
    }

    void send(const Route& route, const Burst& burst) override {
        if (!has_room(burst.payload.size())) {
            outbox_.counters_.add(Counter::drop_link_full, burst.header.packets);
            return;
        }
        if (!batch_) {
            batch_ = outbox_.take_batch();
            reset_batch();
            outbox_.holders_.push_back(shared_from_this());
        }
        batch_->add(route, outbox_.ifindex_of(route.source), burst);
    }

    [[nodiscard]] bool is_holding() const override { return batch_ && !batch_->empty(); }

    [[nodiscard]] bool is_blocked() const { return is_blocked_; }
    [[nodiscard]] int descriptor() const { return socket_->descriptor(); }

    // Sends the batch and gives it up, unless the socket is full.
    std::unique_ptr<Batch> finish() {
        transmit();
        return is_blocked_ ? nullptr : std::move(batch_);
    }

private:
    void reset_batch() { batch_->reset({socket_->port(), outbox_.port_}, segments_); }
    void transmit();
    void drop_front(int code);

    Outbox& outbox_;
    std::shared_ptr<SendSocket> socket_;
    std::unique_ptr<Batch> batch_;
    bool segments_;
    bool is_blocked_ = false;
    int last_refusal_ = 0;  // each cause is logged once, not once a packet
};

void Outbox::UdpPath::transmit() {
    bool suspects_segmenting = false;
    while (!batch_->empty()) {
        const std::size_t sent = socket_->send(batch_->messages());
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
        // A firewall or a full queue is loss, which is the transport's daily work.
        const bool is_loss = code == EPERM || code == ENOBUFS;
        const std::string reason = explain_refusal(code, run.route, run.segment_size).reason;
        is_loss ? log::info("{}", reason) : log::warn("{}", reason);
    }
    batch_->remove(1);
}

Outbox::Outbox(std::uint16_t port, Counters& counters, bool offload)
    : port_(port), counters_(counters), offload_(offload) {}

Outbox::~Outbox() = default;

Result<std::shared_ptr<Path>> Outbox::path_to(const Gid& destination, Block block) {
    if (const auto known = paths_.find({destination, block}); known != paths_.end()) {
        if (std::shared_ptr<Path> path = known->second.lock()) {
            return path;
        }
    }
    Result<std::shared_ptr<SendSocket>> socket = socket_for(destination, block);
    URXE_TRY(socket);
    std::erase_if(paths_, [](const auto& entry) { return entry.second.expired(); });
    auto path = std::make_shared<UdpPath>(*this, std::move(*socket));
    paths_.emplace(std::pair(destination, block), path);
    return path;
}

Result<std::shared_ptr<SendSocket>> Outbox::socket_for(const Gid& destination, Block block) {
    std::weak_ptr<SendSocket>& known = sockets_[{destination.is_ipv4(), block}];
    if (std::shared_ptr<SendSocket> socket = known.lock()) {
        return socket;
    }
    Result<SendSocket> opened = SendSocket::open(destination);
    URXE_TRY(opened);
    auto socket = std::make_shared<SendSocket>(std::move(*opened));
    known = socket;
    return socket;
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
