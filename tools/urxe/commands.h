// The subcommands of `urxe`. Each function adds one, and lives in the file of its name.
#pragma once

#include "tools/urxe/command.h"

namespace urxe::cli {

// void add_NAME(Command urxe); declared here, and called in main.cpp.

}  // namespace urxe::cli
