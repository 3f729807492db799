// The link between the shards of one device: a ring in its segment for each direction.
#pragma once

#include "net/shm/ring_path.h"

#include <map>
#include <memory>
#include <set>
#include <vector>

namespace urxe {

// No call blocks. The link outlives its paths' use.
class ShmLink {
public:
    // `area` is the shard's own.
    ShmLink(const shm::Segment& segment, shm::ShardId id, shm::ShardArea& area, Counters& counters,
            shm::Producer::Clock clock = std::chrono::steady_clock::now);
    ShmLink(const ShmLink&) = delete;
    ShmLink& operator=(const ShmLink&) = delete;
    ~ShmLink();

    // Null if that shard has gone.
    Result<std::shared_ptr<Path>> path_to(shm::ShardId consumer, bool is_sibling = false);
    // Whether anything was sent to another shard of this process since the last call.
    bool take_sibling_traffic() { return std::exchange(producer_.has_fed_sibling, false); }

    // Delivers a little from each ring that has input, and says whether there was any. The receiver
    // may send meanwhile.
    bool poll(Receiver& receiver);
    // Delivers all that has arrived by now.
    void drain(Receiver& receiver);
    [[nodiscard]] bool has_producers() const { return !inbound_.empty(); }

    void flush();
    [[nodiscard]] bool is_holding() const { return !producer_.unpublished.empty(); }

    // Asks every peer to knock for input, and for room where it lacked. False if there is work.
    bool prepare_to_sleep();
    // Whether a ring has filled up since then.
    [[nodiscard]] bool lacks_room() const { return !producer_.full.empty(); }
    // When `flush` or a sender has work without a knock.
    [[nodiscard]] Time deadline() const;

private:
    struct Inbound;

    URXE_APART void answer_knocks(Receiver& receiver);
    void answer_knock(shm::Area area, Receiver& receiver);
    Result<Inbound*> find_inbound(shm::ShardId producer);
    void close_inbound(shm::Area area);
    void close_outbound_if_dead(shm::Area area);
    void read(Inbound& inbound, Receiver& receiver) const;
    void read_all(Inbound& inbound, Receiver& receiver) const;
    URXE_COLD void retry_mappings();
    URXE_APART bool stop_watching(std::size_t index);

    const shm::Segment& segment_;
    shm::ShardPage& page_;
    shm::Producer producer_;
    // Kept until the peer is gone: a UD QP holds only the path that it used last.
    std::map<shm::Area, std::shared_ptr<shm::RingPath>> outbound_;
    std::map<shm::Area, std::unique_ptr<Inbound>> inbound_;
    // Busy rings are looked at in each poll, which spares their producers the knock.
    std::vector<Inbound*> watched_;
    // Those that knocked when the process had no address space for their rings.
    std::set<shm::Area> unmapped_;
    Time next_mapping_retry_;
    Time stall_deadline_ = never;
};

}  // namespace urxe
