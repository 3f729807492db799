// Joins the parts that make each service.
#include "rxe/transport/transport.h"

#include "rxe/transport/completer.h"
#include "rxe/transport/resequencer.h"
#include "rxe/transport/responder.h"
#include "rxe/transport/unreliable_requester.h"
#include "rxe/transport/unreliable_responder.h"

namespace urxe {
namespace {

// RC, and both ends of XRC.
class Reliable final : public Transport, Resequencer::Client {
public:
    explicit Reliable(Qp& qp)
        : qp_(qp),
          scheduler_(qp.shard().scheduler()),
          responder_(qp),
          flight_(qp),
          requester_(qp, flight_, timer_, responder_.replies()),
          timer_(qp, flight_, requester_),
          completer_(qp, flight_, requester_, timer_),
          resequencer_(qp.shard().timers(), *this) {}

    void start_receiving(Psn expected) override { responder_.start(expected); }
    void start_sending(Psn first) override { flight_.start(first); }
    void stop_receiving() override { responder_.stop(); }
    void stop_sending() override { flight_.abandon(); }
    void resume() override {
        scheduler_.wake(requester_);
        scheduler_.wake(responder_.replies());
    }

    URXE_HOT void sends_posted() override {
        scheduler_.wake(requester_);
        responder_.replies().ride_with_request();
    }

    URXE_HOT void plain_send_posted(const SendWqe& wqe) override {
        if (!requester_.send_at_once(wqe)) [[unlikely]] {
            scheduler_.wake(requester_);
        }
        responder_.replies().ride_with_request();
    }

    URXE_HOT void receive(const Route& /*route*/, const Burst& burst) override {
        if (qp_.path().window().medium() == Medium::lossy) {
            resequencer_.receive(burst);
        } else {
            take(burst);
        }
    }
    URXE_HOT void receive_plain(const PlainPacket& packet) override {
        if (packet.carries_ack) {
            completer_.receive_carried_ack(packet.acknowledged);
        }
        if (qp_.state() == IBV_QPS_ERR || resequencer_.is_holding() ||
            !responder_.receive_straight(packet)) [[unlikely]] {
            receive_request(packet);
        }
    }
    void slow_down() override {
        qp_.path().window().on_congestion();
        responder_.replies().on_congestion();
    }

    [[nodiscard]] bool is_sending() const override { return flight_.has_begun_request(); }
    [[nodiscard]] bool owes_replies() const override { return responder_.owes_replies(); }
    [[nodiscard]] bool is_waiting_for_receiver() const override {
        return timer_.is_waiting_for_receiver();
    }
    [[nodiscard]] Psn send_psn() const override { return flight_.psn_of(flight_.sent()); }
    [[nodiscard]] Psn expected_psn() const override { return responder_.expected(); }
    Responder* responder() override { return &responder_; }

private:
    URXE_APART void receive_request(PlainPacket packet) {
        packet.carries_ack = false;
        receive({}, packet.burst());
    }
    [[nodiscard]] bool is_early(const Header& header) const override {
        return is_response(header.operation) ? completer_.is_early(header)
                                             : responder_.is_early(header);
    }
    URXE_HOT void take(const Burst& burst) override {
        if (burst.header.carries_ack()) {
            completer_.receive_carried_ack(burst.header.acknowledged);
        }
        // The QP may have failed on that ACK's completion, or while the burst was held.
        if (qp_.state() == IBV_QPS_ERR) [[unlikely]] {
            return;
        }
        if (is_response(burst.header.operation)) {
            completer_.receive(burst);
        } else {
            responder_.receive(burst);
        }
    }

    Qp& qp_;
    Scheduler& scheduler_;
    Responder responder_;
    Flight flight_;
    Requester requester_;
    RetryTimer timer_;
    Completer completer_;
    Resequencer resequencer_;
};

// UC and UD.
class Unreliable final : public Transport {
public:
    explicit Unreliable(Qp& qp)
        : scheduler_(qp.shard().scheduler()), requester_(qp), responder_(qp) {}

    void start_receiving(Psn expected) override { responder_.start(expected); }
    void start_sending(Psn first) override { requester_.start(first); }
    void stop_receiving() override { responder_.stop(); }
    void stop_sending() override { requester_.stop(); }
    void resume() override { scheduler_.wake(requester_); }

    void sends_posted() override { scheduler_.wake(requester_); }
    void receive(const Route& route, const Burst& burst) override {
        responder_.receive(route, burst);
    }

    [[nodiscard]] bool is_sending() const override { return requester_.is_sending(); }
    [[nodiscard]] Psn send_psn() const override { return requester_.psn(); }
    [[nodiscard]] Psn expected_psn() const override { return responder_.expected(); }

private:
    Scheduler& scheduler_;
    UnreliableRequester requester_;
    UnreliableResponder responder_;
};

}  // namespace

std::unique_ptr<Transport> make_transport(Qp& qp) {
    if (!is_reliable(qp.service())) {
        return std::make_unique<Unreliable>(qp);
    }
    return std::make_unique<Reliable>(qp);
}

}  // namespace urxe
