// The creations that `urxe fault create` makes fail, counted over all processes of the device.
#pragma once

#include "pool/charge.h"

#include <algorithm>
#include <tuple>

namespace urxe::broker {

class CreationFaults {
public:
    // The `nth` creation of this kind from now will fail. 0 calls that off.
    void set(Kind kind, std::uint64_t nth) { countdowns_[index_of(kind)] = nth; }

    [[nodiscard]] bool any() const {
        return std::ranges::any_of(countdowns_, [](std::uint64_t left) { return left != 0; });
    }

    // Counts a creation, and refuses it if its turn has come.
    Status admit(const Cost& cost) {
        std::uint64_t& left = countdowns_[index_of(cost.kind)];
        if (cost.objects != 0 && left != 0 && --left == 0) {
            return fail(ENOMEM, "`urxe fault create` made the creation of this {} fail",
                        info(cost.kind).name);
        }
        return {};
    }

    auto fields() { return std::tie(countdowns_); }

private:
    PerKind<std::uint64_t> countdowns_{};
};

}  // namespace urxe::broker
