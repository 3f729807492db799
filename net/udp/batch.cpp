#include "net/udp/batch.h"

namespace urxe::udp {
namespace {

// The kernel's limits for one GSO datagram. The size leaves room for every header, or a device
// that could take the datagram whole would be given single packets.
constexpr std::size_t max_segments = 64;
constexpr std::size_t max_run_size = 65536 - 128;
constexpr std::size_t worth_sending = std::size_t{48} * 1024;

Bytes front_packet(Bytes bytes, std::size_t segment_size) {
    return bytes.first(std::min(segment_size, bytes.size()));
}

}  // namespace

void Batch::reset(std::uint16_t port, bool segments) {
    port_ = port;
    segments_ = segments;
    used_ = next_ = 0;
    runs_.clear();
}

bool Batch::has_room(std::uint32_t payload_size) const {
    return used_ + payload_size + max_burst_overhead <= capacity &&
           runs_.size() + max_runs_per_burst <= runs_.capacity();
}

bool Batch::last_run_takes(std::size_t packet_size) const {
    const Run& run = runs_.back();
    const bool ends_short = run.bytes.size() != std::size_t{run.packets} * run.segment_size;
    return !ends_short && packet_size <= run.segment_size && run.packets < max_segments &&
           run.bytes.size() + packet_size <= max_run_size;
}

void Batch::add(const SendSocket& socket, const Route& route, std::uint32_t ifindex,
                wire::Encoder& encoder, bool may_pause) {
    bool may_extend = !empty() && runs_.back().socket == &socket && runs_.back().route == route;
    if (!may_extend) {
        icrcs_.set_flow(route, {socket.port(), port_});
    }
    for (; !encoder.done(); may_extend = true) {
        const MutableBytes packet = std::span(buffer_).subspan(used_, encoder.next_size());
        if (!may_extend || !last_run_takes(packet.size())) {
            if (may_pause && used_ >= worth_sending) {
                return;
            }
            runs_.push_back({&socket, route, ifindex, packet.first(0),
                             static_cast<std::uint16_t>(packet.size())});
        }
        Run& run = runs_.back();
        encoder.write_next(packet, icrcs_.for_size(packet.size()), segments_ ? run.packets : 0);
        run.bytes = {run.bytes.data(), run.bytes.size() + packet.size()};
        ++run.packets;
        used_ += packet.size();
    }
}

Bytes Batch::first_datagram(Bytes run_bytes, std::size_t segment_size) const {
    return segments_ ? run_bytes : front_packet(run_bytes, segment_size);
}

std::span<mmsghdr> Batch::messages() {
    std::size_t count = 0;
    for (std::size_t index = next_; index < runs_.size() && runs_[index].socket == front().socket;
         ++index) {
        const Run& run = runs_[index];
        for (Bytes rest = run.bytes; !rest.empty() && count < max_datagrams; ++count) {
            const Bytes datagram = first_datagram(rest, run.segment_size);
            rest = rest.subspan(datagram.size());
            messages_[count].msg_hdr =
                envelopes_[count].address(*run.socket, run.route, run.ifindex, port_, datagram,
                                          is_segmented(run) ? run.segment_size : 0);
        }
    }
    return std::span(messages_).first(count);
}

void Batch::remove(std::size_t count) {
    for (; count > 0; --count) {
        Run& run = runs_[next_];
        run.bytes = run.bytes.subspan(first_datagram(run.bytes, run.segment_size).size());
        --run.packets;
        if (run.bytes.empty()) {
            ++next_;
        }
    }
}

void Batch::stop_segmenting() {
    segments_ = false;
    for (std::size_t index = next_; index < runs_.size(); ++index) {
        const Run& run = runs_[index];
        for (MutableBytes rest = run.bytes; !rest.empty();) {
            const std::size_t size = front_packet(rest, run.segment_size).size();
            wire::Icrc(run.route, {run.socket->port(), port_}, size).seal(rest.first(size), 0);
            rest = rest.subspan(size);
        }
    }
}

}  // namespace urxe::udp
