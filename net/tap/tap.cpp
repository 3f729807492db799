#include "net/tap/tap.h"

namespace urxe {

void Tap::set_faults(const FaultSpec& spec) {
    dice_ = FaultDice(spec);
    has_faults_ = !spec.is_harmless();
}

Fate Tap::judge() {
    const Fate fate = dice_.roll();
    if (fate.lost) {
        counters_.add(Counter::fault_lost);
        return {.lost = true};
    }
    // It is dropped here, in the receiver's stead: shared memory has no ICRC, and over IPv4 a
    // receiver would miss one in 65,536.
    if (fate.corrupted) {
        counters_.add(Counter::drop_icrc);
        return {.corrupted = true};
    }
    counters_.add(Counter::fault_duplicated, fate.duplicated ? 1 : 0);
    counters_.add(Counter::fault_reordered, fate.reordered ? 1 : 0);
    return fate;
}

void Tap::note_received(const Route& route, const Burst& burst) {
    if (capture_ && !port_.index_of(route.source)) {
        capture_->record(route, burst);
    }
}

}  // namespace urxe
