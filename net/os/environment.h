// Reads environment variables, which the host program may have cleared.
#pragma once

#include <atomic>
#include <cstdlib>
#include <string>

namespace urxe {

// Inside another program, the shim stands in for getenv: it remembers urxe's variables.
inline std::atomic<const char* (*)(const char* name)> variable_source;

// Null if it is unset.
inline const char* find_variable(const char* name) {
    const auto source = variable_source.load();
    return source != nullptr ? source(name) : std::getenv(name);
}

// Empty if it is unset.
inline std::string read_variable(const std::string& name) {
    const char* value = find_variable(name.c_str());
    return value != nullptr ? value : "";
}

}  // namespace urxe
