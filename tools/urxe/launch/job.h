// What `urxe run` and `urxe cluster` both do: bring devices up, and run a command while they last.
#pragma once

#include "tools/urxe/launch/environment.h"

#include <functional>
#include <string>
#include <vector>

namespace urxe::cli {

struct Job {
    Settings settings;  // after `prepare`
    std::vector<Options> devices;
    std::vector<std::string> words;
    // Asked once the devices are up, since a throw-away group then becomes one of the settings.
    std::function<Result<Variables>(const Settings&)> variables;
};

// Returns only if the command cannot take this process's place. A failure is printed, and becomes
// the exit status.
int run_job(Result<Job> job);

}  // namespace urxe::cli
