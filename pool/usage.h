// What a pool holds, in the terms of /proc/slabinfo.
#pragma once

#include "base/gauge.h"

namespace urxe {

struct PoolUsage {
    Gauge active_objects;
    Gauge active_slabs;  // those that hold an object
    Gauge slabs;
    Gauge object_size;
    Gauge objects_per_slab;
    Gauge pages_per_slab;
};

}  // namespace urxe
