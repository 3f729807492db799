// The commonest packet, in a form that is quick to make and to read.
#pragma once

#include "rxe/wire/burst.h"

#include <optional>

namespace urxe {

// A whole RC send or write in one packet, which has data, asks for an ACK and no more. It says what
// its `burst` says, and whoever has no straight path for it takes that.
struct PlainPacket {
    Bytes data;
    std::uint64_t address = 0;  // of a write
    MemoryKey rkey;             // likewise
    Qpn destination;
    Psn psn;
    Psn acknowledged;  // as in a Header
    bool carries_ack = false;
    bool is_write = false;

    // Nothing unless the burst is one, with its payload in one piece.
    static std::optional<PlainPacket> of(const Burst& burst) {
        const Header& header = burst.header;
        const std::uint32_t size = burst.payload.size();
        const bool writes = header.operation == Operation::write && header.dma_length == size;
        if (header.service != Service::rc || (!writes && header.operation != Operation::send) ||
            !header.first || !header.last || header.packets != 1 || !header.ack_request ||
            header.solicited || header.extension != Extension::none ||
            header.pkey != default_pkey || size == 0) {
            return std::nullopt;
        }
        const Bytes piece = Payload(burst.payload).take(size);
        if (piece.size() != size) {
            return std::nullopt;
        }
        return PlainPacket{
            piece,      header.address,      header.rkey,          header.destination,
            header.psn, header.acknowledged, header.carries_ack(), writes};
    }

    [[nodiscard]] Burst burst() const {
        return {{.operation = is_write ? Operation::write : Operation::send,
                 .ack_request = true,
                 .syndrome = carries_ack ? Syndrome::ack() : Syndrome(),
                 .destination = destination,
                 .psn = psn,
                 .address = address,
                 .rkey = rkey,
                 .dma_length = static_cast<std::uint32_t>(data.size()),
                 .acknowledged = acknowledged},
                Payload(data)};
    }
};

}  // namespace urxe
