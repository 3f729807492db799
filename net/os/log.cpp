#include "net/os/log.h"

#include "base/words.h"
#include "net/os/cancellation.h"
#include "net/os/environment.h"
#include "net/os/errno_kept.h"
#include "net/os/stderr.h"

// LeakSanitizer can crash on the thread-local storage of a library that was dlopened.
#define SPDLOG_NO_TLS
#include <spdlog/pattern_formatter.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cstdlib>
#include <string>

namespace urxe::log {
namespace {

struct LevelInfo {
    std::string_view name;
    Level level;
    spdlog::level::level_enum spdlog_level;
};

constexpr std::array levels = {
    LevelInfo{"debug", Level::debug, spdlog::level::debug},
    LevelInfo{"info", Level::info, spdlog::level::info},
    LevelInfo{"warn", Level::warn, spdlog::level::warn},
    LevelInfo{"error", Level::error, spdlog::level::err},
    LevelInfo{"off", Level::off, spdlog::level::off},
};

// One write a line, with no state and no lock: lines of several processes do not mix, a fork
// cannot inherit a held mutex, and logging still works while the program exits.
void emit(Level level, std::string_view text) {
    const auto spdlog_level = levels.at(static_cast<std::size_t>(level)).spdlog_level;
    spdlog::pattern_formatter formatter(enabled(Level::info) ? "%n[%P] %T.%f %l: %v"
                                                             : "%n[%P]: %v");
    spdlog::memory_buf_t line;
    formatter.format(spdlog::details::log_msg("urxe", spdlog_level, text), line);
    const CancellationDeferred deferred;
    write_to_stderr(std::array{iovec{line.data(), line.size()}});
}

// The same for lines that differ only in their numbers.
std::size_t shape_of(std::string_view line) {
    std::size_t shape = 0;
    bool is_in_number = false;
    for (const char letter : line) {
        is_in_number =
            (letter >= '0' && letter <= '9') || (is_in_number && letter >= 'a' && letter <= 'z');
        shape = is_in_number ? shape : shape * 31 + static_cast<unsigned char>(letter);
    }
    return shape;
}

// In each period, lets through a few lines of one shape, so that a program that probes for a limit
// does not hide other messages, and a few dozen in all. Says so when it starts to hold lines back.
bool admit_warning(std::string_view line) {
    constexpr std::chrono::seconds period{5};
    constexpr unsigned most_alike = 4;
    constexpr unsigned most = 40;
    static std::atomic<std::int64_t> current_period;
    static std::array<std::atomic<unsigned>, 251> alike;
    static std::atomic<unsigned> lines;
    static std::atomic<bool> is_holding_back;

    const std::int64_t now = std::chrono::steady_clock::now().time_since_epoch() / period;
    if (current_period.exchange(now) != now) {
        std::fill(alike.begin(), alike.end(), 0U);
        lines = 0;
        is_holding_back = false;
    }
    if (alike.at(shape_of(line) % alike.size())++ < most_alike && lines++ < most) {
        return true;
    }
    if (!is_holding_back.exchange(true)) {
        emit(Level::warn,
             "holding back such messages for a few seconds (URXE_LOG=debug shows all)");
    }
    return false;
}

}  // namespace

std::optional<Level> parse_level(std::string_view name) {
    const auto* found = std::ranges::find(levels, lower_case(name), &LevelInfo::name);
    return found == levels.end() ? std::nullopt : std::optional(found->level);
}

bool enabled(Level level) {
    static const Level threshold = parse_level(read_variable("URXE_LOG")).value_or(Level::warn);
    return level >= threshold;
}

void write(Level level, fmt::string_view format, fmt::format_args args) noexcept {
    const ErrnoKept errno_kept;
    try {
        if (enabled(level)) {
            const std::string line = fmt::vformat(format, args);
            if (level != Level::warn || enabled(Level::debug) || admit_warning(line)) {
                emit(level, line);
            }
        }
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): no memory even for a line
    }
}

}  // namespace urxe::log
