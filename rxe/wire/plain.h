// The commonest packet, in a form that is quick to make and to read.
#pragma once

#include "rxe/wire/burst.h"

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
