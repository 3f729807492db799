// `urxe slabinfo`: the object pools, in the columns of /proc/slabinfo.
#include "tools/urxe/commands.h"
#include "tools/urxe/inspect/device.h"
#include "tools/urxe/inspect/json.h"

namespace urxe::cli {
namespace {

// Programs that parse the file want the tunables. They are zero, as under the kernel's SLUB.
void print_pools(const PerKind<broker::PoolTotals>& pools) {
    fmt::print(
        "slabinfo - version: 2.1\n"
        "# name            <active_objs> <num_objs> <objsize> <objperslab> <pagesperslab>"
        " : tunables <limit> <batchcount> <sharedfactor>"
        " : slabdata <active_slabs> <num_slabs> <sharedavail>\n");
    for (const KindInfo& kind : kinds) {
        const broker::PoolTotals& pool = pools[index_of(kind.kind)];
        fmt::print(
            "{:<17} {:6} {:6} {:6} {:4} {:4}"
            " : tunables    0    0    0"
            " : slabdata {:6} {:6}      0\n",
            kind.pool_name, pool.active_objects, pool.objects, pool.object_size,
            pool.objects_per_slab, pool.pages_per_slab, pool.active_slabs, pool.slabs);
    }
}

Result<int> show_pools(bool json) {
    Result<broker::DeviceReport> device = read_device();
    URXE_TRY(device);
    json ? print_pools_json(device->pools) : print_pools(device->pools);
    return 0;
}

}  // namespace

void add_slabinfo(Command urxe) {
    auto json = std::make_shared<bool>();
    urxe.add("slabinfo", "Show the object pools, summed over the device's processes")
        .flag("--json", *json, "Print JSON")
        .action([json] { return show_pools(*json); });
}

}  // namespace urxe::cli
