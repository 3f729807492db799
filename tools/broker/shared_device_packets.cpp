// The packets that the broker itself sends and receives: those of the connection manager,
// multicast, requests for shared XRC targets, and the last ACKs of processes that have ended.
#include "net/os/log.h"
#include "tools/broker/shared_device.h"

#include <algorithm>
#include <tuple>

namespace urxe::broker {
namespace {

// The loopback interface stands for many networks, so that one cluster does not hear another's
// multicast: each /24 is one.
bool is_on_other_loopback_network(const Gid& sender, const Port& port) {
    const auto is_neighbour = [&](const GidEntry& own) {
        return std::ranges::equal(sender.ipv4().first<3>(), own.gid.ipv4().first<3>());
    };
    return sender.is_ipv4() && sender.is_loopback() &&
           std::ranges::none_of(port.gids, is_neighbour);
}

}  // namespace

bool SharedDevice::can_pass(const Route& route, const Burst& burst) {
    if (!port_.active) {
        counters_.add(Counter::drop_port_down);
        return false;
    }
    if (partitions_.stop(route, port_)) {
        counters_.add(Counter::fault_partitioned, burst.header.packets);
        return false;
    }
    return true;
}

bool SharedDevice::passes_port(const Route& route, const Burst& burst) {
    if (!can_pass(route, burst)) {
        return false;
    }
    captures_.record(route, burst);
    return true;
}

// For a packet from another device.
bool SharedDevice::admits(const Route& route, const Burst& burst) {
    if ((route.destination.is_multicast() && is_on_other_loopback_network(route.source, port_)) ||
        !can_pass(route, burst)) {
        return false;
    }
    captures_.record_received(route, burst);
    return true;
}

// A MAD that cannot leave is as good as lost, and the connection manager copes with that.
void SharedDevice::send_management(const Route& route, const Burst& datagram) {
    if (reaches_network() && passes_port(route, datagram)) {
        if (const Status sent = udp_->send(route, datagram); !sent) {
            log::info("a CM message for {} was not sent: {}", route.destination,
                      sent.error().reason);
        }
    }
}

void SharedDevice::multicast(const event::Datagram& datagram) {
    if (!datagram.route.destination.is_multicast()) {
        counters_.add(Counter::drop_no_group);
        return;
    }
    if (!passes_port(datagram.route, datagram.burst())) {
        return;
    }
    process_table_->fan_out(datagram);
    if (reaches_network()) {
        std::ignore = udp_->send(datagram.route, datagram.burst());
    }
}

void SharedDevice::receive(const Route& route, const Burst& burst) {
    if (!port_.index_of(route.source) && !admits(route, burst)) {
        return;
    }
    const bool is_datagram = burst.header.service == Service::ud;
    if (route.destination.is_multicast()) {
        if (!is_datagram || burst.header.destination != multicast_qpn) {
            counters_.add(Counter::drop_wrong_service);
        } else if (!port_.index_of(route.source) &&  // what this device sent is delivered already
                   !process_table_->fan_out(event::Datagram::copy_of(route, burst))) {
            counters_.add(Counter::drop_no_group);
        }
    } else if (burst.header.destination != gsi_qpn) {
        xrc_->receive(route, burst);
    } else if (!is_datagram) {
        counters_.add(Counter::drop_wrong_service);
    } else {
        cm_->receive(route, burst);
    }
}

void SharedDevice::send_last_ack(const LastAck& ack) {
    const Burst burst{.header = ack.header};
    if (!passes_port(ack.route, burst)) {
        return;
    }
    counters_.add(Counter::sent_pkts);
    if (port_.index_of(ack.route.destination)) {
        if (const Process* peer = process_table_->owner_of(ack.header.destination.block())) {
            peer->tell(event::Datagram::copy_of(ack.route, burst));
        }
    } else if (reaches_network()) {
        std::ignore = udp_->send(ack.route, burst);
    }
}

}  // namespace urxe::broker
