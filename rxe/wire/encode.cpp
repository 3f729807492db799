#include "base/speed.h"
#include "rxe/wire/crc.h"
#include "rxe/wire/layout.h"
#include "rxe/wire/packet.h"

namespace urxe::wire {
namespace {

void put_extensions(MutableBytes out, const Opcode& opcode, const Header& header) {
    if (opcode.has(deth)) {
        put(out, Deth{.qkey = header.qkey, .reserved = 0, .source = header.source.value()});
    }
    if (opcode.has(xrc_eth)) {
        put(out, XrcEth{.reserved = 0, .srqn = header.srqn});
    }
    if (opcode.has(feth)) {
        const unsigned bits = (header.selectivity & Feth::selectivity_mask)
                                  << Feth::selectivity_shift |
                              (header.placement & Feth::placement_mask);
        put(out, Feth{.reserved = 0, .selectivity_and_placement = static_cast<std::uint8_t>(bits)});
    }
    if (opcode.has(reth)) {
        put(out, Reth{header.address, header.rkey.value(), header.dma_length});
    }
    if (opcode.has(atomic_eth)) {
        put(out, AtomicEth{header.address, header.rkey.value(), header.swap_add, header.compare});
    }
    if (opcode.has(aeth)) {
        put(out, Aeth{header.syndrome.value(), header.msn});
    }
    if (opcode.has(atomic_ack_eth)) {
        put(out, AtomicAckEth{header.swap_add});
    }
    if (opcode.has(extension_eth)) {
        put(out, ExtensionEth{header.extension_value});
    }
    if (opcode.has(cnp_padding)) {
        put(out, CnpPadding{});
    }
}

constexpr std::size_t pad_of(std::size_t payload_size) {
    return -payload_size % 4;
}

}  // namespace

URXE_HOT Encoder::Encoder(const Burst& burst) : header_(burst.header), rest_(burst.payload) {
    look_ahead();
}

void Encoder::look_ahead() {
    const bool ends_burst = index_ + 1 == header_.packets;
    const bool last = ends_burst && header_.last;
    opcode_ = find_opcode(header_.service, header_.operation,
                          position_of(index_ == 0 && header_.first, last),
                          last ? header_.extension : Extension::none);
    payload_size_ = ends_burst ? rest_.size() : header_.mtu;
    assert(opcode_ != nullptr && payload_size_ <= max_packet_payload);
}

void Encoder::write_headers(MutableBytes out) const {
    const bool ends_burst = index_ + 1 == header_.packets;
    const std::size_t flags = (ends_burst && header_.solicited ? Bth::solicited_flag : 0) |
                              pad_of(payload_size_) << Bth::pad_shift;
    put(out, Bth{.opcode = opcode_->value,
                 .flags = static_cast<std::uint8_t>(flags),
                 .pkey = header_.pkey,
                 .congestion =
                     opcode_->has(cnp_padding) ? Bth::backward_congestion_flag : std::uint8_t{0},
                 .destination = header_.destination.value(),
                 .ack_request =
                     ends_burst && header_.ack_request ? Bth::ack_request_flag : std::uint8_t{0},
                 .psn = (header_.psn + index_).value()});
    if (!out.empty()) {
        put_extensions(out, *opcode_, header_);
    }
}

URXE_HOT void Encoder::write_next(MutableBytes out, const Icrc& icrc,
                                  std::uint16_t identification) {
    assert(!done() && out.size() == next_size());
    const MutableBytes headers = out.first(opcode_->header_size);
    write_headers(headers);
    std::uint32_t crc = icrc.begin(headers, identification);
    out = out.subspan(headers.size());

    for (std::size_t left = payload_size_; left > 0;) {
        const Bytes piece = rest_.take(left);
        crc = copy_with_crc32(crc, piece, out.data());
        out = out.subspan(piece.size());
        left -= piece.size();
    }
    if (const MutableBytes pad = out.first(pad_of(payload_size_)); !pad.empty()) {
        std::ranges::fill(pad, std::byte{0});
        crc = crc32(crc, pad);
        out = out.subspan(pad.size());
    }
    put(out, Le32(crc));

    ++index_;
    if (!done()) {
        look_ahead();
    }
}

}  // namespace urxe::wire
