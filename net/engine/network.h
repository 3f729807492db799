// A process's links, and the choice among them.
#pragma once

#include "net/control/session.h"
#include "net/shm/shm_link.h"
#include "net/tap/tapped_links.h"
#include "net/udp/udp_link.h"
#include "rxe/device.h"

#include <optional>

namespace urxe {

class Network {
public:
    // `device` need not be constructed yet.
    Network(const DeviceOptions& options, broker::Session& session, Device& device);

    [[nodiscard]] Status check_route(const Route& route) const;
    Result<std::shared_ptr<Path>> path_to(const Route& route, Qpn destination);

    // As a Link's.
    bool poll();
    void look_everywhere();
    void flush();
    bool prepare_to_sleep(std::vector<pollfd>& descriptors);

    // When a packet that a fault has delayed is due.
    [[nodiscard]] Time deadline() const { return tapped_.deadline(); }
    void flush_delayed();

    void add_socket(broker::BlockSocket socket);
    void set_port(const Port& port);
    Status accept_ring(broker::event::RingOffered offer);
    void drop_peer(broker::ClientId peer);
    Tap& tap() { return tap_; }

    // Closes every descriptor and mapping. The paths that QPs hold must not be used again.
    void close();

private:
    [[nodiscard]] bool is_local(const Gid& gid) const {
        return device_.port().index_of(gid).has_value();
    }
    Result<std::shared_ptr<Path>> untapped_path_to(const Route& route, Qpn destination);
    URXE_APART bool poll_udp();

    DeviceOptions options_;
    Device& device_;
    Tap tap_;
    std::optional<ShmLink> shm_;
    std::optional<UdpLink> udp_;
    TappedLinks tapped_{tap_};
    std::vector<Link*> links_;  // those two, as far as they exist
    std::shared_ptr<Path> direct_;
    std::shared_ptr<Path> relay_;
    std::shared_ptr<Path> multicast_;
    std::uint32_t quiet_udp_polls_ = 0;
};

}  // namespace urxe
