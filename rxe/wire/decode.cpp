#include "base/speed.h"
#include "rxe/wire/layout.h"
#include "rxe/wire/packet.h"

namespace urxe::wire {
namespace {

void get_extensions(Bytes in, const Opcode& opcode, Header& header) {
    if (opcode.has(deth)) {
        const auto fields = get<Deth>(in);
        header.qkey = fields.qkey;
        header.source = Qpn(fields.source);
    }
    if (opcode.has(xrc_eth)) {
        header.srqn = get<XrcEth>(in).srqn;
    }
    if (opcode.has(feth)) {
        const std::uint8_t bits = get<Feth>(in).selectivity_and_placement;
        header.selectivity = bits >> Feth::selectivity_shift & Feth::selectivity_mask;
        header.placement = bits & Feth::placement_mask;
    }
    if (opcode.has(reth)) {
        const auto fields = get<Reth>(in);
        header.address = fields.address;
        header.rkey = MemoryKey(fields.rkey);
        header.dma_length = fields.dma_length;
    }
    if (opcode.has(atomic_eth)) {
        const auto fields = get<AtomicEth>(in);
        header.address = fields.address;
        header.rkey = MemoryKey(fields.rkey);
        header.swap_add = fields.swap_add;
        header.compare = fields.compare;
    }
    if (opcode.has(aeth)) {
        const auto fields = get<Aeth>(in);
        header.syndrome = Syndrome(fields.syndrome);
        header.msn = fields.msn;
    }
    if (opcode.has(atomic_ack_eth)) {
        header.swap_add = get<AtomicAckEth>(in).original;
    }
    if (opcode.has(extension_eth)) {
        header.extension_value = get<ExtensionEth>(in).value;
    }
}

// Whether a payload also suits the path MTU is for the QP to say, with a NAK.
bool can_carry(const Opcode& opcode, std::size_t payload_size) {
    if (opcode.operation == Operation::atomic_write) {
        return payload_size == sizeof(std::uint64_t);
    }
    return payload_size <= (opcode.has(data) ? max_packet_payload : 0);
}

}  // namespace

URXE_HOT std::optional<Burst> decode(Bytes packet) {
    std::optional<Burst> burst;
    if (!has_packet_size(packet.size())) {
        return burst;
    }
    Bytes in = packet;
    const auto bth = get<Bth>(in);
    const Opcode* opcode = find_opcode(bth.opcode);
    if (opcode == nullptr || (bth.flags & Bth::version_mask) != 0) {
        return burst;
    }
    const std::size_t overhead =
        opcode->header_size + (bth.flags >> Bth::pad_shift & 3) + icrc_size;
    if (packet.size() < overhead || !can_carry(*opcode, packet.size() - overhead)) {
        return burst;
    }

    Header& header = burst.emplace().header;
    header.service = opcode->service;
    header.operation = opcode->operation;
    header.extension = opcode->extension;
    header.first = opcode->is_first();
    header.last = opcode->is_last();
    header.solicited = (bth.flags & Bth::solicited_flag) != 0;
    header.ack_request = (bth.ack_request & Bth::ack_request_flag) != 0;
    header.destination = Qpn(bth.destination);
    header.psn = Psn(bth.psn);
    header.pkey = bth.pkey;
    get_extensions(in, *opcode, header);
    burst->payload = Payload(packet.subspan(opcode->header_size, packet.size() - overhead));
    return burst;
}

}  // namespace urxe::wire
