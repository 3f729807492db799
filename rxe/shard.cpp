#include "rxe/shard.h"

#include "base/sanitizer.h"
#include "rxe/device.h"
#include "rxe/qp.h"

namespace urxe {

Shard::Shard(Device& device, std::size_t index, Links& links, Counters& counters)
    : device_(device),
      index_(index),
      links_(links),
      counters_(counters),
      ack_epoch_(links.ack_epoch()),
      may_go_straight_(!sanitizer::watches_threads()),
      scratch_(std::make_unique_for_overwrite<decltype(scratch_)::element_type>()) {}

URXE_HOT void Shard::receive(const Route& route, const Burst& burst) {
    const Header& header = burst.header;
    if (tap_ != nullptr) [[unlikely]] {
        if (tap_->stops(route, burst)) {
            return;
        }
        tap_->note_received(route, burst);
    }
    counters_.add(Counter::rcvd_pkts, header.packets);
    counters_.add(Counter::rcvd_bytes, burst.payload.size());
    if (!device_.port().active) [[unlikely]] {
        counters_.add(Counter::drop_port_down, header.packets);
    } else if (Qp* qp = device_.find<Qp>(header.destination.value());
               qp != nullptr && &qp->shard() == this) [[likely]] {
        sanitizer::acquire(qp);
        qp->receive(route, burst);
    } else {
        counters_.add(Counter::drop_no_qp, header.packets);
    }
}

bool Shard::goes_straight() const {
    return may_go_straight_ && tap_ == nullptr && device_.port().active;
}

URXE_HOT void Shard::receive_plain(const Route& route, const PlainPacket& packet) {
    Qp* qp = device_.find<Qp>(packet.destination.value());
    if (qp != nullptr && &qp->shard() == this && goes_straight() && qp->takes_plain(route))
        [[likely]] {
        counters_.add(Counter::rcvd_pkts);
        counters_.add(Counter::rcvd_bytes, packet.data.size());
        qp->receive_plain(packet);
    } else {
        receive_as_burst(route, packet);
    }
}

void Shard::receive_as_burst(const Route& route, const PlainPacket& packet) {
    receive(route, packet.burst());
}

void Shard::send_plain(Path& path, const Route& route, const PlainPacket& packet) {
    counters_.add(Counter::sent_pkts);
    counters_.add(Counter::sent_bytes, packet.data.size());
    is_unflushed_ = true;
    path.send_plain(route, packet);
}

void Shard::send(Path& path, const Route& route, const Burst& burst) {
    if (!device_.port().active) [[unlikely]] {
        counters_.add(Counter::drop_port_down, burst.header.packets);
        return;
    }
    counters_.add(Counter::sent_pkts, burst.header.packets);
    counters_.add(Counter::sent_bytes, burst.payload.size());
    is_unflushed_ = true;
    // Tells TSan that the packet orders two threads of this process. It cannot see that through a
    // socket, or through a ring that each end maps at its own address.
    if (sanitizer::watches_threads()) [[unlikely]] {
        if (Qp* peer = device_.find<Qp>(burst.header.destination.value())) {
            sanitizer::release(peer);
        }
    }
    if (tap_ != nullptr) [[unlikely]] {
        tap_->send(path, route, burst);
    } else {
        path.send(route, burst);
    }
}

URXE_HOT bool Shard::transmit() {
    const bool worked = scheduler_.run();
    is_unflushed_ = false;
    links_.flush();
    scheduler_.links_flushed();
    return worked;
}

void Shard::confirm_acks() {
    if (has_noted_acks_ && !has_output() && !scheduler_.has_held() && !scheduler_.has_parked() &&
        !links_.is_holding()) {
        has_noted_acks_ = false;
        ack_epoch_.store(ack_epoch_.load(std::memory_order_relaxed) + 1, std::memory_order_release);
    }
}

MutableBytes Shard::scratch(Sender::Role role) {
    return MutableBytes(*scratch_).subspan(role == Sender::Role::responder ? 0 : max_burst_bytes,
                                           max_burst_bytes);
}

}  // namespace urxe
