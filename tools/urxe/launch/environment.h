// The variables that give a program the device.
#pragma once

#include "tools/urxe/launch/settings.h"

#include <string>
#include <vector>

namespace urxe::cli {

struct Variable {
    std::string name;
    std::string value;  // empty: the variable is to be unset
};
using Variables = std::vector<Variable>;

void set_variables(const Variables& variables);

// Makes the choices that must be made once for all of a command's processes: names the private
// device, puts a secret into this process's environment, and starts the capture file.
Status prepare(Settings& settings);

// What to change in this process's environment. Once that is done, it would give the same again.
Result<Variables> variables_for(const Settings& settings);

// The folder above bin/urxe.
Result<std::string> installation_prefix();

}  // namespace urxe::cli
