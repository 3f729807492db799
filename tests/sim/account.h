// An account that counts what it is charged, and says no when it is told to.
#pragma once

#include "pool/charge.h"

#include <numeric>
#include <optional>

namespace urxe::sim {

struct CountingAccount final : Account {
    Status charge(const Cost& cost) override {
        if (cost.kind == refused) {
            return fail(EAGAIN, "the account refuses");
        }
        objects[index_of(cost.kind)] += cost.objects;
        bytes += cost.bytes;
        return {};
    }
    void uncharge(const Cost& cost) noexcept override {
        objects[index_of(cost.kind)] -= cost.objects;
        bytes -= cost.bytes;
    }

    [[nodiscard]] std::uint64_t total() const {
        return std::accumulate(objects.begin(), objects.end(), bytes);
    }

    std::optional<Kind> refused;
    PerKind<std::uint64_t> objects{};
    std::uint64_t bytes = 0;
};

}  // namespace urxe::sim
