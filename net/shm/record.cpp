#include "net/shm/record.h"

#include "rxe/wire/validity.h"

#include <bit>
#include <cstring>

namespace urxe::shm {
namespace {

static_assert(sizeof(Route) == sizeof(Record::Body));

using Operands = std::array<std::uint64_t, 2>;

bool has_operands(Operation operation) {
    return operation == Operation::compare_swap || operation == Operation::fetch_add ||
           operation == Operation::atomic_acknowledge;
}

}  // namespace

void pack(const Burst& burst, Record& record) {
    const Header& header = burst.header;
    const bool is_datagram = header.service == Service::ud;
    record.flags = static_cast<std::uint8_t>((header.first ? Record::first : 0) |
                                             (header.last ? Record::last : 0) |
                                             (header.solicited ? Record::solicited : 0) |
                                             (header.ack_request ? Record::ack_request : 0));
    record.kind = static_cast<std::uint8_t>(static_cast<unsigned>(header.service) << 6 |
                                            static_cast<unsigned>(header.extension) << 4 |
                                            static_cast<unsigned>(header.operation));
    record.syndrome = header.syndrome.value();
    record.flush = static_cast<std::uint8_t>(header.selectivity << 4 | header.placement);
    record.destination = header.destination.value();
    record.psn = header.psn.value();
    record.packets = header.packets;
    record.mtu = header.mtu;
    record.size = burst.payload.size();

    Record::Body& body = record.body;
    body.address = std::bit_cast<decltype(body.address)>(header.address);
    body.rkey_or_qkey = is_datagram ? header.qkey : header.rkey.value();
    body.dma_length = header.dma_length;
    body.extension_or_msn = is_response(header.operation) ? header.msn : header.extension_value;
    body.by_service = header.service == Service::rc ? header.acknowledged.value()
                      : is_datagram                 ? header.source.value()
                                                    : header.srqn;
    if (has_operands(header.operation)) {
        body.data = std::bit_cast<decltype(body.data)>(Operands{header.swap_add, header.compare});
    }
}

bool unpack(const Record& record, Header& header) {
    header.first = (record.flags & Record::first) != 0;
    header.last = (record.flags & Record::last) != 0;
    header.solicited = (record.flags & Record::solicited) != 0;
    header.ack_request = (record.flags & Record::ack_request) != 0;
    header.service = static_cast<Service>(record.kind >> 6);
    header.extension = static_cast<Extension>(record.kind >> 4 & 3);
    header.operation = static_cast<Operation>(record.kind & 15);
    header.syndrome = Syndrome(record.syndrome);
    header.selectivity = record.flush >> 4;
    header.placement = record.flush & 15;
    header.destination = Qpn(record.destination);
    header.psn = Psn(record.psn);
    header.packets = record.packets;
    header.mtu = record.mtu;

    const Record::Body& body = record.body;
    header.address = std::bit_cast<std::uint64_t>(body.address);
    header.dma_length = body.dma_length;
    (is_response(header.operation) ? header.msn : header.extension_value) = body.extension_or_msn;
    if (header.service == Service::rc) [[likely]] {
        header.rkey = MemoryKey(body.rkey_or_qkey);
        header.acknowledged = Psn(body.by_service);
    } else if (header.service == Service::ud) {
        header.qkey = body.rkey_or_qkey;
        header.source = Qpn(body.by_service);
    } else {
        header.rkey = MemoryKey(body.rkey_or_qkey);
        header.srqn = body.by_service & mask24;
    }
    if (has_operands(header.operation)) {
        const auto operands = std::bit_cast<Operands>(body.data);
        header.swap_add = operands[0];
        header.compare = operands[1];
    }
    return wire::is_valid(header, record.size);
}

void pack(const PlainPacket& packet, Record& record) {
    record.flags = Record::plain;
    record.kind = packet.is_write ? 1 : 0;
    record.syndrome = packet.carries_ack ? 1 : 0;
    record.destination = packet.destination.value();
    record.psn = packet.psn.value();
    record.size = static_cast<std::uint32_t>(packet.data.size());
    record.body.address = std::bit_cast<decltype(record.body.address)>(packet.address);
    record.body.rkey_or_qkey = packet.rkey.value();
    record.body.by_service = packet.acknowledged.value();
}

bool unpack(const Record& record, PlainPacket& packet) {
    packet.is_write = record.kind != 0;
    packet.carries_ack = record.syndrome != 0;
    packet.destination = Qpn(record.destination);
    packet.psn = Psn(record.psn);
    packet.address = std::bit_cast<std::uint64_t>(record.body.address);
    packet.rkey = MemoryKey(record.body.rkey_or_qkey);
    packet.acknowledged = Psn(record.body.by_service);
    return record.size > 0 && record.size <= wire::max_packet_payload;
}

void pack(const Route& route, Record& record) {
    record.flags = Record::new_route;
    record.size = 0;
    std::memcpy(&record.body, &route, sizeof route);
}

std::optional<Route> unpack_route(const Record& record) {
    const auto route = std::bit_cast<Route>(record.body);
    const bool is_valid =
        route.source.is_ipv4() == route.destination.is_ipv4() && route.flow_label >> 20 == 0;
    return is_valid ? std::optional(route) : std::nullopt;
}

}  // namespace urxe::shm
