// What one process holds on one account, in memory that it shares with the broker.
#pragma once

#include "pool/charge.h"
#include "pool/limits.h"

#include <atomic>

namespace urxe {

using Amounts = PerKey<std::uint64_t>;

// What a cost adds to each key.
Amounts amounts_of(const Cost& cost);

// The tally is the only record of a charge, so dropping it gives back exactly what the process
// held, at whatever step it died. Zeroed memory is an empty tally.
class Tally {
public:
    // For the process. False, with nothing added, if there is a limit: then the ledger decides.
    [[nodiscard]] bool add_if_unlimited(const Cost& cost);
    void subtract(const Cost& cost);

    // For the ledger. Once it has set a limit, `held` misses nothing that was added without asking.
    void set_limited(bool limited) { limited_ = limited ? 1 : 0; }
    void add(const Cost& cost);
    [[nodiscard]] std::uint64_t held(std::size_t key) const { return held_[key]; }
    // The process numbers its requests, so that one that it repeats to a new broker counts once.
    [[nodiscard]] bool has_granted(std::uint64_t serial) const { return last_grant_ == serial; }
    void note_grant(std::uint64_t serial) { last_grant_ = serial; }
    // The most that the process added by itself since the last call.
    std::uint64_t take_peak(std::size_t key) { return peak_[key].exchange(0); }

private:
    PerKey<std::atomic<std::uint64_t>> held_{};
    PerKey<std::atomic<std::uint64_t>> peak_{};
    std::atomic<std::uint64_t> last_grant_ = 0;
    std::atomic<std::uint32_t> limited_ = 0;
};

}  // namespace urxe
