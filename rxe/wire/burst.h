// The transport's unit: consecutive packets of one message, under one decoded header.
#pragma once

#include "rxe/types.h"
#include "rxe/wire/payload.h"

#include <cstdint>

namespace urxe {

inline constexpr std::uint32_t max_burst_bytes = 64 * 1024;

enum class Service : std::uint8_t { rc, uc, ud, xrc };

constexpr bool is_reliable(Service service) {
    return service == Service::rc || service == Service::xrc;
}

enum class Operation : std::uint8_t {
    send,
    write,
    read,
    compare_swap,
    fetch_add,
    atomic_write,  // its eight bytes are the payload
    flush,
    read_response,  // also answers an atomic write or a flush, with no payload
    acknowledge,
    atomic_acknowledge,
    congestion_notification,  // goes by the service RC, whatever the QP's
};

constexpr bool is_response(Operation operation) {
    return operation >= Operation::read_response;
}

// What the last packet of a send or write carries besides its data.
enum class Extension : std::uint8_t { none, immediate, invalidate };

// The syndrome byte of the AETH (IBA 9.7.5.2).
class Syndrome {
public:
    enum class Type : std::uint8_t { ack, rnr_nak, reserved, nak };
    enum class Nak : std::uint8_t {
        psn_sequence_error,
        invalid_request,
        remote_access_error,
        remote_operational_error,
    };

    constexpr Syndrome() = default;
    constexpr explicit Syndrome(std::uint8_t value) : value_(value) {}
    static constexpr Syndrome ack() { return Syndrome(0x1f); }  // "no credit information"
    static constexpr Syndrome rnr_nak(std::uint8_t timer) {
        return Syndrome(0x20 | (timer & 0x1f));
    }
    static constexpr Syndrome nak(Nak code) {
        return Syndrome(0x60 | static_cast<std::uint8_t>(code));
    }

    [[nodiscard]] constexpr std::uint8_t value() const { return value_; }
    [[nodiscard]] constexpr Type type() const { return static_cast<Type>(value_ >> 5 & 3); }
    [[nodiscard]] constexpr Nak nak_code() const { return static_cast<Nak>(value_ & 0x1f); }
    [[nodiscard]] constexpr std::uint8_t rnr_timer() const { return value_ & 0x1f; }
    constexpr bool operator==(const Syndrome&) const = default;

private:
    std::uint8_t value_ = 0;
};

// Numbers are in host order. A field means something only if one of the burst's packets has the
// header that it belongs to.
struct Header {
    // BTH
    Service service = Service::rc;
    Operation operation = Operation::send;
    Extension extension = Extension::none;  // only with `last`
    bool first = true;                      // the burst begins its message
    bool last = true;                       // the burst ends its message
    bool solicited = false;                 // on the last packet
    bool ack_request = false;               // on the last packet
    Syndrome syndrome;                      // AETH
    Qpn destination;
    Psn psn;  // of the first packet
    std::uint16_t pkey = default_pkey;
    std::uint16_t packets = 1;
    std::uint16_t mtu = 0;  // the payload of each packet but the last, if there are several

    // FETH
    std::uint8_t placement = 0;
    std::uint8_t selectivity = 0;

    // RETH, and AtomicETH
    std::uint64_t address = 0;
    MemoryKey rkey;
    std::uint32_t dma_length = 0;

    std::uint32_t extension_value = 0;  // ImmDt or IETH
    std::uint32_t msn = 0;              // AETH
    std::uint32_t srqn = 0;             // XRCETH

    // DETH
    std::uint32_t qkey = 0;
    Qpn source;

    // No packet can carry this, only a path that `carries_acks`: the ACK that rides with an RC
    // request, if `syndrome` is that of an ACK.
    Psn acknowledged;

    std::uint64_t swap_add = 0;  // AtomicETH; in an AtomicAckETH, the original value
    std::uint64_t compare = 0;   // AtomicETH

    [[nodiscard]] bool carries_ack() const {
        return syndrome == Syndrome::ack() && service == Service::rc && !is_response(operation);
    }
    bool operator==(const Header&) const = default;
};

// Only sends, writes and read responses have more than one packet.
struct Burst {
    Header header;
    Payload payload;

    // Packets `from` to `from + count` of this burst, as a burst of their own.
    [[nodiscard]] Burst slice(std::uint32_t from, std::uint32_t count) const;
};

}  // namespace urxe
