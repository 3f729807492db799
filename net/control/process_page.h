// The memory in which a process counts, and which its broker reads.
#pragma once

#include "pool/kind.h"
#include "pool/usage.h"
#include "rxe/counters.h"

#include <atomic>

namespace urxe::broker {

// The broker keeps it mapped, so the counts survive the process.
struct ProcessPage {
    Counters counters;
    PerKind<PoolUsage> pools;
    // Set by the broker while a creation is to fail on purpose, so that it must hear of each.
    std::atomic<bool> must_ask;
};

}  // namespace urxe::broker
