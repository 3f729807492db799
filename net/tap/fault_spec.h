// What to do to packets on purpose: "loss=1%,dup=0.1%,reorder=1%,corrupt=0.01%,delay=200us,seed=7".
#pragma once

#include "base/error.h"
#include "rxe/gid.h"
#include "rxe/types.h"

#include <cstdint>
#include <string>
#include <string_view>
#include <type_traits>

namespace urxe {

struct FaultSpec {
    // The percentage of packets that get each of these faults.
    double loss = 0;
    double dup = 0;
    double reorder = 0;
    double corrupt = 0;

    Duration delay{};  // of every packet
    std::uint64_t seed = 0;
    std::uint64_t rate = 0;  // of the link, in bits a second; 0 for no limit
    Gid peer;                // only packets to this address get faults; zero for all

    // An empty text, or "none", asks for no faults.
    static Result<FaultSpec> parse(std::string_view text);
    // What `parse` reads.
    [[nodiscard]] std::string to_string() const;

    // For one that did not come from `parse`.
    [[nodiscard]] Status validate() const;
    [[nodiscard]] bool is_harmless() const {
        return *this == FaultSpec{.seed = seed, .peer = peer};
    }
    [[nodiscard]] bool applies_to(const Gid& destination) const {
        return peer.is_zero() || peer == destination;
    }

    bool operator==(const FaultSpec&) const = default;
};

static_assert(std::is_trivially_copyable_v<FaultSpec>);

}  // namespace urxe
