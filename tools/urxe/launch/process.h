// Runs another program so that the caller cannot tell that urxe was in between.
#pragma once

#include "base/error.h"

#include <string>
#include <vector>

namespace urxe::cli {

// Returns only if that fails: says why, and gives the shell's 126 or 127.
int exec_program(const std::vector<std::string>& words);

// Runs the program as a child, passes signals on to it, and returns its wait status. Signals stay
// blocked afterwards.
Result<int> supervise(const std::vector<std::string>& words);

// Dies by the signal of a wait status that has one, or else returns its exit status.
int exit_like(int wait_status);

}  // namespace urxe::cli
