#include "net/engine/stand_ins.h"

#include "rxe/qp.h"
#include "rxe/transport/responder.h"

namespace urxe {

class StandIns::StandIn final : private EventSink {
public:
    StandIn(Device& device, Shard& shard, broker::Session& session,
            const broker::event::TargetRequest& first)
        : session_(session),
          connection_(first.connection),
          domain_(static_cast<std::uint64_t>(first.domain)),
          context_(device, nullptr, *this),
          qp_(context_, shard, {.type = IBV_QPT_XRC_RECV, .xrcd = &domain_}) {
        qp_.stand_for(first.request.header.destination);
    }

    // The broker hears of it before the ACK leaves, so nothing that was acknowledged is forgotten
    // if this process dies.
    void execute(const broker::event::TargetRequest& event) {
        if (!has_failed()) {
            if (const Status ready = qp_.mirror(event.attributes, event.route); !ready) {
                qp_.fail_with(IBV_EVENT_QP_FATAL, "IBV_EVENT_QP_FATAL: " + ready.error().reason);
            } else if (event.sequencing) {
                qp_.responder().resume(*event.sequencing);
            }
        }
        qp_.receive(event.request.route, event.request.burst());
        session_.report_progress(
            qp_.number(), connection_,
            has_failed() ? std::nullopt : std::optional(qp_.responder().sequencing()));
    }

    // Flushes the receive of a message that will not end.
    void stop() { qp_.enter_error(); }

private:
    [[nodiscard]] bool has_failed() const { return qp_.state() == IBV_QPS_ERR; }

    void completion_event(Cq& /*cq*/) override {}
    void async_event(ibv_event_type type, Object* /*object*/) override {
        session_.report_event(qp_.number(), connection_, type);
    }

    broker::Session& session_;
    std::uint64_t connection_;
    Xrcd domain_;
    Context context_;
    Qp qp_;
};

StandIns::StandIns(Device& device, Shard& shard, broker::Session& session)
    : device_(device), shard_(shard), session_(session) {}

StandIns::~StandIns() = default;

void StandIns::execute(const broker::event::TargetRequest& event) {
    const Header& header = event.request.header;
    shard_.counters().add(Counter::rcvd_pkts, header.packets);
    shard_.counters().add(Counter::rcvd_bytes, event.request.payload.size());
    auto entry = by_target_.find(header.destination);
    if (entry == by_target_.end()) {
        auto made = std::make_unique<StandIn>(device_, shard_, session_, event);
        entry = by_target_.emplace(header.destination, std::move(made)).first;
    }
    entry->second->execute(event);
}

void StandIns::dismiss(Qpn target) {
    if (const auto entry = by_target_.extract(target)) {
        entry.mapped()->stop();
        shard_.transmit();  // its last ACK, or the NAK that says why
    }
}

void StandIns::dismiss_all() {
    for (const auto& [target, stand_in] : std::exchange(by_target_, {})) {
        stand_in->stop();
    }
}

}  // namespace urxe
