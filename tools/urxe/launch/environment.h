// The variables that give a program the device.
#pragma once

#include "tools/urxe/launch/settings.h"

#include <string>
#include <vector>

namespace urxe::cli {

// The addresses of a cluster's hosts, with spaces between them.
inline constexpr const char* hosts_variable = "URXE_HOSTS";
// Set for the command of `urxe cluster`, which is on none of the hosts and acts on all.
inline constexpr const char* whole_cluster_variable = "URXE_WHOLE_CLUSTER";

struct Variable {
    std::string name;
    std::string value;  // empty: the variable is to be unset
};
using Variables = std::vector<Variable>;

void set_variables(const Variables& variables);

// Makes the choices that must be made once for all of a command's processes: names the private
// device, puts a secret into this process's environment, reads the suppressions, and starts the
// capture and the trace.
Status prepare(Settings& settings);

// The changes to the environment that give a program the device. Making them twice does no harm.
Result<Variables> variables_for(const Settings& settings);

// The part of that which only hands the options down to a nested `urxe run`.
Variables option_variables(const Settings& settings);

// The folder above bin/urxe.
Result<std::string> installation_prefix();

}  // namespace urxe::cli
