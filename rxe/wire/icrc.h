// The invariant CRC, which ends every packet (IBA A17.3.3).
#pragma once

#include "rxe/types.h"
#include "rxe/wire/ip.h"

#include <array>

namespace urxe::wire {

inline constexpr std::size_t icrc_size = 4;

// Whether some packet is this long.
bool has_packet_size(std::size_t size);

// For packets of one size between two UDP sockets. It covers the IP and UDP headers too, and
// with them IPv4's identification field, which a socket neither sets nor shows. On IPv6 the
// identification is ignored.
class Icrc {
public:
    Icrc() = default;
    Icrc(const Route& route, UdpPorts ports, std::size_t packet_size);

    // The CRC up to the end of `start`, which holds at least the BTH. `crc32` continues it.
    [[nodiscard]] std::uint32_t begin(Bytes start, std::uint16_t identification) const;

    // Fills in the packet's last four bytes.
    void seal(MutableBytes packet, std::uint16_t identification) const;

    // Whether the ICRC is right for some identification, which leaves 16 bits of check on IPv4.
    // The likely one costs least.
    [[nodiscard]] bool verify(Bytes packet, std::uint16_t likely_identification) const;

private:
    std::uint32_t seed_ = 0;  // the CRC up to the BTH, with identification 0
    bool is_ipv4_ = false;
};

// The last few that one flow has needed, since to make one costs more than a small packet's CRC.
class RecentIcrcs {
public:
    void set_flow(const Route& route, UdpPorts ports);
    const Icrc& for_size(std::size_t packet_size) {
        Entry& entry = entries_[packet_size / 4 % entries_.size()];
        if (entry.packet_size != packet_size) [[unlikely]] {
            entry = {packet_size, Icrc(route_, ports_, packet_size)};
        }
        return entry.icrc;
    }

private:
    struct Entry {
        std::size_t packet_size = 0;
        Icrc icrc;
    };

    Route route_;
    UdpPorts ports_;
    std::array<Entry, 8> entries_;
};

}  // namespace urxe::wire
