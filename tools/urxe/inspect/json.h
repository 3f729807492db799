// What the commands print with --json. It is all here, since nlohmann-json is slow to compile.
#pragma once

#include "net/control/control.h"
#include "tools/urxe/why/diagnosis.h"

#include <span>
#include <vector>

namespace urxe::cli {

using CounterRates = std::array<double, counter_table.size()>;

struct DeviceStatus {
    broker::DeviceReport device;
    std::vector<broker::ProcessStatus> processes;
};

// Several devices are printed as the list "devices".
void print_status_json(std::span<const DeviceStatus> devices);
void print_counters_json(const broker::CounterTotals& totals);
// On one line.
void print_rates_json(const broker::CounterTotals& totals, const CounterRates& rates);
void print_diagnoses_json(std::span<const why::Diagnosis> diagnoses);
void print_pools_json(const PerKind<broker::PoolTotals>& pools);
void print_group_json(const GroupReport& group);
void print_groups_json(std::span<const GroupReport> groups);
// {"<key>": true}
void print_fact_json(const std::string& key, bool value);

}  // namespace urxe::cli
