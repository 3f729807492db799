#include "rxe/wire/joiner.h"

namespace urxe::wire {

bool Joiner::is_continued_by(const Burst& packet) const {
    const Header& head = burst_.header;
    const Header& next = packet.header;
    const std::uint32_t size = packet.payload.size();
    const std::size_t mtu = pieces_[0].size();

    const bool is_open = !head.last && !head.ack_request && !head.solicited &&
                         count_ < max_packets && size_ + size <= max_burst_bytes;
    const bool is_next = !next.first && next.psn == head.psn + count_ &&
                         next.destination == head.destination && next.service == head.service &&
                         next.operation == head.operation && next.pkey == head.pkey &&
                         next.srqn == head.srqn;
    const bool is_regular = size > 0 && (next.last ? size <= mtu : size == mtu);
    // A burst has one AETH, for the first packet of a read response and the last.
    const bool is_plain_ack =
        head.syndrome.type() == Syndrome::Type::ack && next.syndrome.type() == Syndrome::Type::ack;
    return is_open && is_next && is_regular && is_plain_ack;
}

bool Joiner::add(const Burst& packet) {
    if (empty()) {
        burst_ = packet;
        size_ = 0;
    } else if (is_continued_by(packet)) {
        Header& header = burst_.header;
        header.solicited = packet.header.solicited;
        header.ack_request = packet.header.ack_request;
        if (packet.header.last) {
            header.last = true;
            header.extension = packet.header.extension;
            header.extension_value = packet.header.extension_value;
            header.syndrome = packet.header.syndrome;
            header.msn = packet.header.msn;
        }
    } else {
        return false;
    }
    Payload payload = packet.payload;
    size_ += payload.size();
    pieces_[count_++] = payload.empty() ? Bytes() : payload.take(payload.size());
    return true;
}

const Burst& Joiner::take() {
    if (count_ > 1) {
        burst_.header.packets = count_;
        burst_.header.mtu = static_cast<std::uint16_t>(pieces_[0].size());
        burst_.payload = Payload(std::span(pieces_).first(count_), size_);
    }
    count_ = 0;
    return burst_;
}

}  // namespace urxe::wire
