// A shard with its links, and the choice among them.
#pragma once

#include "net/engine/deferred_calls.h"
#include "net/engine/warnings.h"
#include "net/shm/shm_link.h"
#include "net/tap/tap.h"
#include "net/udp/udp_link.h"
#include "rxe/device.h"

#include <optional>

namespace urxe {

// Calls need the shard's lock.
class ShardLinks final : public Links {
public:
    // What the shards of one engine have in common.
    struct Common {
        Device& device;
        broker::Session& session;
        const shm::Segment& segment;
        DeferredCalls& deferred;
        LinkChoice link;
    };

    // Asks the broker for the shard's first block.
    static Result<std::unique_ptr<ShardLinks>> open(const Common& common, std::size_t index);
    ~ShardLinks() override;

    Shard& shard() { return shard_; }
    shm::ShardPage& page() { return area_->page; }
    Warnings& warnings() { return warnings_; }
    [[nodiscard]] Block first_block() const { return blocks_.front().block; }
    [[nodiscard]] bool has_rings() const { return shm_.has_value(); }
    [[nodiscard]] bool has_sockets() const { return udp_.has_value(); }

    // Delivers a bounded amount of what has arrived, and says whether there was any.
    bool poll();
    // Delivers all that has arrived by now.
    void drain();
    bool take_sibling_traffic() { return shm_ && shm_->take_sibling_traffic(); }

    // Adds the sockets to wait for. False if there is work already.
    bool prepare_to_sleep(std::vector<pollfd>& descriptors);
    // Takes them as the sleep has left them.
    void on_waking(std::span<const pollfd> descriptors) {
        if (udp_) {
            udp_->on_waking(descriptors);
        }
    }
    // Whether a link has run out of room since then.
    [[nodiscard]] bool lacks_room() const;
    // When `flush` has work without any input.
    [[nodiscard]] Time deadline() const;
    void flush_delayed();

    void add_socket(broker::BlockSocket socket);
    void follow_port();
    void set_faults(FaultSpec spec);
    void set_partitions(Partitions partitions);
    void set_capture(std::shared_ptr<Capture> capture);

    // The paths that QPs hold must not be used again.
    void close();
    // In a forked child, which has none of the shared memory.
    void close_descriptors();

    Result<Block> acquire_block(std::size_t nth) override;
    OwedAck& owed_ack(Qpn qp) override;
    AckEpoch& ack_epoch() override { return page().ack_epoch; }
    Result<std::shared_ptr<Path>> path_to(const Route& route, Qpn destination) override;
    void flush() override;
    [[nodiscard]] bool is_holding() const override;
    [[nodiscard]] std::uint32_t overflows() const override { return overflows_; }
    [[nodiscard]] bool is_on_device(const Gid& address) const override;
    void inquire(Qpn qp, Time now) override;
    void explain(std::string_view line) override { warnings_.add(line); }
    Time timestamp() override { return std::chrono::steady_clock::now(); }

private:
    struct OwnBlock {
        Block block;
        shm::Area area;
        shm::Mapped<shm::OwedAcks> acks;
    };

    ShardLinks(const Common& common, std::size_t index, shm::ShardId id,
               shm::Mapped<shm::ShardArea> area);

    Status take_block(Block block);
    Result<std::shared_ptr<Path>> path_to_shard(shm::ShardId owner);
    URXE_APART bool poll_sockets();
    URXE_APART void flush_tap();
    void switch_tap() { shard_.set_tap(tap_.is_active() ? &tap_ : nullptr); }

    Common common_;
    shm::ShardId id_;
    shm::Mapped<shm::ShardArea> area_;
    std::vector<OwnBlock> blocks_;
    Warnings warnings_;
    Shard shard_;
    std::optional<ShmLink> shm_;
    std::optional<UdpLink> udp_;
    Tap tap_;
    std::shared_ptr<Path> direct_;
    std::shared_ptr<Path> to_groups_;
    std::shared_ptr<Path> to_targets_;
    std::shared_ptr<Path> dead_end_;
    std::shared_ptr<Path> to_unknown_qps_;
    std::uint32_t quiet_socket_polls_ = 0;
    std::uint32_t overflows_ = 0;  // as of the last drain
};

}  // namespace urxe
