// The TOML configuration file.
#pragma once

#include "tools/urxe/launch/settings.h"

#include <string>
#include <string_view>

namespace urxe::cli {

// $XDG_CONFIG_HOME/urxe/config.toml if that exists, else empty.
std::string default_config_path();

// Errors start with "<path>:<line>: ".
Status apply_config_file(Settings& settings, const std::string& path);
Status apply_config_text(Settings& settings, std::string_view text, const std::string& path);

}  // namespace urxe::cli
