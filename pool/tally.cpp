#include "pool/tally.h"

#include <algorithm>

namespace urxe {
namespace {

// The key of each kind's own limit; past the end for a kind that has none.
constexpr PerKind<std::size_t> key_of_kind = [] {
    PerKind<std::size_t> keys{};
    for (const KindInfo& kind : kinds) {
        keys[index_of(kind.kind)] = std::ranges::find(limit_keys, kind.name) - limit_keys.begin();
    }
    return keys;
}();

template <class Function>
void for_each_amount(const Cost& cost, Function function) {
    const std::size_t key = key_of_kind[index_of(cost.kind)];
    if (cost.objects != 0 && key < limit_keys.size()) {
        function(key, cost.objects);
        // As in the kernel, a context is a handle, and a multicast group is neither.
        if (cost.kind != Kind::mc_grp) {
            function(cost.kind == Kind::uc ? hca_handle_key : hca_object_key, cost.objects);
        }
    }
    if (cost.bytes != 0) {
        function(mr_mem_key, cost.bytes);
    }
}

}  // namespace

Amounts amounts_of(const Cost& cost) {
    Amounts amounts{};
    for_each_amount(cost, [&](std::size_t key, std::uint64_t amount) { amounts[key] = amount; });
    return amounts;
}

bool Tally::add_if_unlimited(const Cost& cost) {
    if (limited_ != 0) {
        return false;
    }
    // This adds and then looks at the flag; the ledger sets the flag and then looks at the sums.
    // All is sequentially consistent, so at least one of the two sees the other.
    add(cost);
    if (limited_ != 0) {
        subtract(cost);
        return false;
    }
    for_each_amount(cost, [this](std::size_t key, std::uint64_t) {
        if (const std::uint64_t now = held_[key]; now > peak_[key]) {
            peak_[key].store(now, std::memory_order_relaxed);
        }
    });
    return true;
}

void Tally::add(const Cost& cost) {
    for_each_amount(cost, [this](std::size_t key, std::uint64_t amount) { held_[key] += amount; });
}

void Tally::subtract(const Cost& cost) {
    for_each_amount(cost, [this](std::size_t key, std::uint64_t amount) { held_[key] -= amount; });
}

}  // namespace urxe
