// RoCEv2's congestion control (IBA A17.9.3): a marked packet draws a notification, which slows
// its sender down.
#include "rxe/qp.h"
#include "rxe/transport/transport.h"

namespace urxe {
namespace {

constexpr Duration time_between_notifications = std::chrono::microseconds(50);

}  // namespace

void Qp::on_marked_packet(const Header& header) {
    shard_.counters().add(Counter::np_ecn_marked_roce_packets, header.packets);
    const Time now = shard_.timers().now();
    // To send fewer ACKs would relieve no queue.
    if (service_ == Service::ud || header.operation == Operation::acknowledge ||
        now < next_notification_ || !shard_.has_room(*path_, 0)) {
        return;
    }
    next_notification_ = now + time_between_notifications;
    shard_.counters().add(Counter::np_cnp_sent);
    shard_.send(*path_, route_,
                {{.operation = Operation::congestion_notification, .destination = peer()}});
}

void Qp::on_congestion_notification(const Route& route) {
    const bool is_handled = is_reliable(service_) && transport_ && is_from_peer(route);
    shard_.counters().add(is_handled ? Counter::rp_cnp_handled : Counter::rp_cnp_ignored);
    if (is_handled) {
        transport_->slow_down();
    }
}

}  // namespace urxe
