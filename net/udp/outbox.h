// The sending half of the UDP link: its paths, and what they share.
#pragma once

#include "net/udp/batch.h"
#include "rxe/counters.h"
#include "rxe/path.h"
#include "rxe/port.h"

#include <poll.h>

#include <map>
#include <memory>
#include <vector>

namespace urxe::udp {

class Outbox {
public:
    // `port` is the one that the packets go to.
    Outbox(std::uint16_t port, Counters& counters, bool offload);
    Outbox(const Outbox&) = delete;
    Outbox& operator=(const Outbox&) = delete;
    ~Outbox();

    void set_addresses(const std::vector<GidEntry>& addresses) { addresses_ = addresses; }
    Result<std::shared_ptr<Path>> path_to(const Gid& destination, Block block);
    void flush();

    // Adds the sockets that were full. Returns false if a path that refused a burst has room now.
    bool prepare_to_sleep(std::vector<pollfd>& descriptors);

private:
    class UdpPath;

    Result<std::shared_ptr<SendSocket>> socket_for(const Gid& destination, Block block);
    [[nodiscard]] std::uint32_t ifindex_of(const Gid& source) const;
    std::unique_ptr<Batch> take_batch();

    std::uint16_t port_;
    Counters& counters_;
    bool offload_;
    bool room_was_made_ = false;
    std::vector<GidEntry> addresses_;
    // A source port for each family and destination block, or the peer's GRO would merge packets
    // for different processes.
    std::map<std::pair<bool, Block>, std::weak_ptr<SendSocket>> sockets_;
    std::map<std::pair<Gid, Block>, std::weak_ptr<UdpPath>> paths_;
    std::vector<std::unique_ptr<Batch>> spare_batches_;
    // The paths that have a batch, and so live until it has left.
    std::vector<std::shared_ptr<UdpPath>> holders_;
};

}  // namespace urxe::udp
