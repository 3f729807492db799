// The link to the shared XRC targets of this device, which the broker keeps. It only sends.
#pragma once

#include "net/broker/relay.h"
#include "net/broker/session.h"
#include "net/link.h"

namespace urxe {

class RelayLink final : public Link {
public:
    explicit RelayLink(broker::Session& session) : path_(std::make_shared<RelayPath>(session)) {}

    Result<std::shared_ptr<Path>> path_to(const Route& /*route*/, Qpn /*destination*/) override {
        return path_;
    }
    bool poll(Receiver& /*receiver*/) override { return false; }
    void look_everywhere() override {}
    void flush() override {}
    bool prepare_to_sleep(std::vector<pollfd>& /*descriptors*/) override { return true; }

private:
    class RelayPath final : public Path {
    public:
        explicit RelayPath(broker::Session& session) : Path(Medium::lossy), session_(session) {}

        bool has_room(std::uint32_t /*bytes*/) override { return true; }
        void send(const Route& route, const Burst& burst) override {
            if (broker::is_relayable(burst)) {
                broker::cut_for_relay(burst,
                                      [&](const Burst& part) { session_.relay(route, part); });
            } else {
                session_.counters().add(Counter::drop_no_peer, burst.header.packets);
            }
        }

    private:
        broker::Session& session_;
    };

    std::shared_ptr<Path> path_;
};

}  // namespace urxe
