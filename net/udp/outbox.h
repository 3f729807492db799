// The sending half of the UDP link: its paths, and what they share.
#pragma once

#include "net/udp/batch.h"
#include "net/udp/source_ports.h"
#include "rxe/counters.h"
#include "rxe/path.h"
#include "rxe/port.h"

#include <poll.h>

#include <functional>
#include <map>
#include <memory>
#include <vector>

namespace urxe::udp {

class Outbox {
public:
    using Warn = std::function<void(std::string_view)>;

    // `port` is the one that the packets go to.
    Outbox(std::uint16_t port, Counters& counters, bool offload, Warn warn);
    Outbox(const Outbox&) = delete;
    Outbox& operator=(const Outbox&) = delete;
    ~Outbox();

    // Lets packets leave from a socket that receives, for as long as its address is set.
    void share_socket(const Gid& address, const Fd& socket);
    void set_addresses(const std::vector<GidEntry>& addresses);
    Result<std::shared_ptr<Path>> path_to(const Route& route, Qpn destination);
    void flush();
    [[nodiscard]] bool is_holding() const { return !holders_.empty(); }

    // Adds the sockets that were full. Returns false if a path that refused a burst has room now.
    bool prepare_to_sleep(std::vector<pollfd>& descriptors);

private:
    class UdpPath;

    void sweep_paths();
    [[nodiscard]] std::uint32_t ifindex_of(const Gid& source) const;
    std::unique_ptr<Batch> take_batch();

    std::uint16_t port_;
    Counters& counters_;
    bool offload_;
    bool room_was_made_ = false;
    std::vector<GidEntry> addresses_;
    Warn warn_;
    SourcePorts sources_;
    // Those that nobody uses stay for a while: a UD QP holds only the path that it used last.
    std::map<std::tuple<Gid, Gid, Block>, std::shared_ptr<UdpPath>> paths_;
    std::size_t paths_after_sweep_ = 0;
    std::vector<std::unique_ptr<Batch>> spare_batches_;
    // The paths that have a batch, and so live until it has left.
    std::vector<std::shared_ptr<UdpPath>> holders_;
};

}  // namespace urxe::udp
