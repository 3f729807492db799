// What the broker says about its device, for `urxe status`, `stats` and `slabinfo`.
#pragma once

#include "net/control/device_info.h"
#include "net/control/events.h"
#include "net/control/options.h"
#include "pool/kind.h"
#include "rxe/counters.h"

namespace urxe::broker {

using CounterTotals = std::array<std::uint64_t, counter_table.size()>;

// One kind's pools, summed over the processes.
struct PoolTotals {
    std::uint64_t active_objects = 0;
    std::uint64_t objects = 0;
    std::uint64_t active_slabs = 0;
    std::uint64_t slabs = 0;
    std::uint64_t object_size = 0;
    std::uint64_t objects_per_slab = 0;
    std::uint64_t pages_per_slab = 0;
};

struct DeviceReport {
    std::int32_t broker_pid = 0;
    DeviceOptions options;
    DeviceInfo info;
    Port port;
    CounterTotals counters{};  // since the device came up, with those of processes that have gone
    PerKind<PoolTotals> pools{};
    Partitions partitions;
};

struct ProcessReport {
    ClientId id{};
    std::int32_t pid = 0;  // 0 if it is outside the broker's PID namespace
    std::string command;
    PerKind<std::uint64_t> objects{};
    std::vector<Block> blocks;  // of its QP numbers
    bool is_stopped = false;    // by a signal or a debugger
};

}  // namespace urxe::broker
