// One cache line of a ring: a burst's header, with its payload if that is tiny.
#pragma once

#include "rxe/wire/burst.h"
#include "rxe/wire/plain.h"
#include "rxe/wire/route.h"

#include <array>
#include <cstdint>
#include <optional>

namespace urxe::shm {

inline constexpr std::size_t inline_bytes = 16;

// Both ends run the same build on one machine, so numbers are in host order. No field is trusted.
struct Record {
    enum Flag : std::uint8_t {
        first = 1,
        last = 2,
        solicited = 4,
        ack_request = 8,
        // Instead of a burst: the route of those that follow, over `body`.
        new_route = 16,
        in_pool = 32,  // where the payload is, unless it is inline or in the ring's own data
        plain = 64,    // a PlainPacket, whose two flags are `kind` and `syndrome`
    };

    std::uint8_t flags;
    std::uint8_t kind;  // the service, the operation and the extension
    std::uint8_t syndrome;
    std::uint8_t flush;  // the placement and the selectivity
    std::uint32_t destination;
    std::uint32_t psn;
    std::uint16_t packets;
    std::uint16_t mtu;
    std::uint32_t size;

    struct Body {
        std::array<std::uint32_t, 2> address;
        std::uint32_t rkey_or_qkey;
        std::uint32_t dma_length;
        std::uint32_t extension_or_msn;
        std::uint32_t by_service;  // RC: the PSN acknowledged; XRC: the SRQ; UD: the source
        std::array<std::byte, inline_bytes> data;  // or its offset, or an atomic's operands
    } body;
};

// Leaves the payload to the caller.
void pack(const Burst& burst, Record& record);
void pack(const PlainPacket& packet, Record& record);
void pack(const Route& route, Record& record);

// False for a burst that no sequence of valid packets could carry.
[[nodiscard]] bool unpack(const Record& record, Header& header);
[[nodiscard]] bool unpack(const Record& record, PlainPacket& packet);
std::optional<Route> unpack_route(const Record& record);

}  // namespace urxe::shm
