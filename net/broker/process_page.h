// The memory in which a process counts, and which its broker reads.
#pragma once

#include "pool/kind.h"
#include "pool/usage.h"
#include "rxe/counters.h"

namespace urxe::broker {

// The broker keeps it mapped, so the counts survive the process.
struct ProcessPage {
    Counters counters;
    PerKind<PoolUsage> pools;
};

}  // namespace urxe::broker
