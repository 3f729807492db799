// The link between processes of one device: a ring in shared memory for each direction.
#pragma once

#include "net/control/events.h"
#include "net/link.h"
#include "rxe/counters.h"

#include <functional>
#include <map>
#include <memory>
#include <vector>

namespace urxe {

class ShmLink final : public Link {
public:
    // Hands a ring's memory to the process that owns a block. ESRCH if none does.
    using Offer = std::function<Result<broker::Peer>(Block block, const Fd& memory)>;

    // `doorbell` is the eventfd that peers ring to wake this process.
    ShmLink(Offer offer, int doorbell, Counters& counters);
    ~ShmLink() override;

    Status accept(broker::Peer producer, const Fd& memory);
    // Delivers what a process that is gone had sent, and breaks the paths to it.
    void drop(broker::ClientId peer, Receiver& receiver);

    [[nodiscard]] bool has_producers() const { return !inbound_.empty(); }

    Result<std::shared_ptr<Path>> path_to(const Route& route, Qpn destination) override;
    bool poll(Receiver& receiver) override;
    void look_everywhere() override;
    void flush() override;
    bool prepare_to_sleep(std::vector<pollfd>& descriptors) override;

private:
    class Outbound;
    struct Inbound;

    static void read(Inbound& inbound, Receiver& receiver);
    void activate(std::size_t index);

    Offer offer_;
    int doorbell_;
    Counters& counters_;
    // Kept until the peer is gone: a UD QP holds only the path that it used last.
    std::map<Block, std::shared_ptr<Outbound>> outbound_;
    std::vector<Outbound*> unpublished_;
    // The first `active_` are polled every time, and the others in turn.
    std::vector<std::unique_ptr<Inbound>> inbound_;
    std::size_t active_ = 0;
    std::size_t turn_ = 0;
};

}  // namespace urxe
