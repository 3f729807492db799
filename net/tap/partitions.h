// The pairs of addresses between which no packet passes, in either direction.
#pragma once

#include "rxe/port.h"
#include "rxe/wire/route.h"

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

namespace urxe {

struct Partitions {
    static constexpr std::size_t max_pairs = 1024;

    std::vector<std::pair<Gid, Gid>> pairs;  // each with the lower address first

    [[nodiscard]] bool separate(const Gid& one, const Gid& other) const {
        return std::ranges::count(pairs, std::pair<Gid, Gid>(std::minmax(one, other))) != 0;
    }

    // Multicast is stopped where it arrives, at a port with an address that its sender cannot
    // reach.
    [[nodiscard]] bool stop(const Route& route, const Port& port) const {
        if (!route.destination.is_multicast()) {
            return separate(route.source, route.destination);
        }
        return !port.index_of(route.source) &&
               std::ranges::any_of(
                   port.gids, [&](const GidEntry& own) { return separate(route.source, own.gid); });
    }

    void add(const Gid& one, const Gid& other) {
        if (!separate(one, other)) {
            pairs.emplace_back(std::minmax(one, other));
        }
    }

    // Those of one address, or else all.
    void heal(const std::optional<Gid>& address) {
        std::erase_if(pairs, [&](const std::pair<Gid, Gid>& pair) {
            return !address || pair.first == *address || pair.second == *address;
        });
    }
};

}  // namespace urxe
