// The QPs that carry out, in this process, what the broker's shared XRC targets receive for its
// SRQs. The program does not own them, so they are in no pool and no account.
#pragma once

#include "net/control/session.h"
#include "rxe/device.h"

#include <map>
#include <memory>

namespace urxe {

class StandIns {
public:
    StandIns(Device& device, Shard& shard, broker::Session& session);
    ~StandIns();

    void execute(const broker::event::TargetRequest& event);
    void dismiss(Qpn target);
    // The links are about to close.
    void dismiss_all();

private:
    class StandIn;

    Device& device_;
    Shard& shard_;
    broker::Session& session_;
    std::map<Qpn, std::unique_ptr<StandIn>> by_target_;
};

}  // namespace urxe
