// The device's one port, as its network interface makes it.
#pragma once

#include "rxe/gid.h"

#include <algorithm>
#include <cstdint>
#include <optional>
#include <vector>

namespace urxe {

inline constexpr std::uint8_t port_number = 1;
inline constexpr std::uint32_t gid_table_length = 1024;

struct GidEntry {
    Gid gid;  // zero where an address has gone: the others keep their indices
    std::uint32_t ifindex = 0;

    bool operator==(const GidEntry&) const = default;
};

struct Port {
    bool active = true;
    std::uint32_t mtu = 4096;    // the largest RoCE MTU that fits the interface
    std::vector<GidEntry> gids;  // the used beginning of the table

    [[nodiscard]] std::optional<std::uint32_t> index_of(const Gid& gid) const {
        const auto entry = std::ranges::find(gids, gid, &GidEntry::gid);
        if (entry == gids.end() || gid.is_zero()) {
            return std::nullopt;
        }
        return static_cast<std::uint32_t>(entry - gids.begin());
    }

    bool operator==(const Port&) const = default;
};

// The largest RoCE MTU whose packets fit, over IPv6 too.
std::uint32_t roce_mtu_for(std::uint32_t interface_mtu);

}  // namespace urxe
