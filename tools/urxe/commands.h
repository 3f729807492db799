// The subcommands of `urxe`. Each function adds one, and lives in the file of its name.
#pragma once

#include "tools/urxe/command.h"

namespace urxe::cli {

void add_run(Command urxe);
void add_cluster(Command urxe);
void add_env(Command urxe);
void add_doctor(Command urxe);
void add_status(Command urxe);
void add_why(Command urxe);
void add_stats(Command urxe);
void add_slabinfo(Command urxe);
void add_sysfs(Command urxe);
void add_cgroup(Command urxe);
void add_down(Command urxe);
void add_fault(Command urxe);
void add_broker(Command urxe);

}  // namespace urxe::cli
