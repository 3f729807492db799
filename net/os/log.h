// Lines for a person, on stderr. URXE_LOG sets the level, which is warn by default.
#pragma once

#include "base/format.h"

#include <cstdint>
#include <optional>
#include <string_view>

namespace urxe::log {

enum class Level : std::uint8_t { debug, info, warn, error, off };

std::optional<Level> parse_level(std::string_view name);
bool enabled(Level level);

// Keeps errno. Warnings are rate-limited, since a program or a peer can cause any number of them.
void write(Level level, fmt::string_view format, fmt::format_args args) noexcept;

// The device cannot come up, or is gone.
template <class... Args>
void error(fmt::format_string<Args...> format, Args&&... args) {
    write(Level::error, format_text(format), fmt::make_format_args(args...));
}

// Why a verb was refused, or a request failed.
template <class... Args>
void warn(fmt::format_string<Args...> format, Args&&... args) {
    write(Level::warn, format_text(format), fmt::make_format_args(args...));
}

template <class... Args>
void info(fmt::format_string<Args...> format, Args&&... args) {
    write(Level::info, format_text(format), fmt::make_format_args(args...));
}

}  // namespace urxe::log
