// Between bursts and RoCEv2 packets. A packet is a UDP payload: from the BTH to the ICRC.
#pragma once

#include "rxe/wire/burst.h"
#include "rxe/wire/icrc.h"
#include "rxe/wire/opcode.h"

#include <optional>

namespace urxe::wire {

inline constexpr std::size_t max_packet_payload = 4096;
// The most that headers, padding and the ICRC add to a packet's payload.
inline constexpr std::size_t max_packet_overhead = 48;
inline constexpr std::size_t max_packet_size = max_packet_payload + max_packet_overhead;

// Cuts a burst into its packets. The burst must be one that the opcodes can express, and must
// outlive the encoder.
class Encoder {
public:
    explicit Encoder(const Burst& burst);
    explicit Encoder(Burst&&) = delete;

    [[nodiscard]] bool done() const { return index_ == header_.packets; }
    [[nodiscard]] std::size_t next_size() const {
        return opcode_->header_size + (payload_size_ + 3) / 4 * 4 + icrc_size;
    }

    // Writes the next packet into `out`. Both that and `icrc` are for `next_size` bytes.
    void write_next(MutableBytes out, const Icrc& icrc, std::uint16_t identification = 0);

private:
    void look_ahead();
    void write_headers(MutableBytes out) const;

    const Header& header_;
    Payload rest_;
    std::uint32_t index_ = 0;
    const Opcode* opcode_ = nullptr;  // of the next packet
    std::size_t payload_size_ = 0;    // likewise
};

// A burst of one packet, whose payload points into `packet`; or nothing, if the opcode or the
// version is unknown or a length is wrong. The ICRC is the caller's to verify.
std::optional<Burst> decode(Bytes packet);

}  // namespace urxe::wire
