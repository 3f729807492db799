#include "net/log.h"

#include "net/cancellation.h"

#include <spdlog/pattern_formatter.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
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
    [[maybe_unused]] const ssize_t written = ::write(STDERR_FILENO, line.data(), line.size());
}

// Lets a burst of lines through in each period, and says so when it starts to hold them back.
bool admit_warning() {
    constexpr std::chrono::seconds period{5};
    constexpr unsigned burst = 20;
    static std::atomic<std::int64_t> current_period;
    static std::atomic<unsigned> lines;

    const std::int64_t now = std::chrono::steady_clock::now().time_since_epoch() / period;
    if (current_period.exchange(now) != now) {
        lines = 0;
    }
    const unsigned line = lines++;
    if (line == burst) {
        emit(Level::warn,
             "holding back further messages for a few seconds (URXE_LOG=debug shows all)");
    }
    return line < burst;
}

}  // namespace

std::optional<Level> parse_level(std::string_view name) {
    const auto* found = std::ranges::find(levels, name, &LevelInfo::name);
    return found == levels.end() ? std::nullopt : std::optional(found->level);
}

bool enabled(Level level) {
    static const Level threshold = [] {
        const char* name = std::getenv("URXE_LOG");
        return parse_level(name != nullptr ? name : "").value_or(Level::warn);
    }();
    return level >= threshold;
}

void write(Level level, fmt::string_view format, fmt::format_args args) noexcept {
    const int saved_errno = errno;
    try {
        if (enabled(level) && (level != Level::warn || enabled(Level::debug) || admit_warning())) {
            emit(level, fmt::vformat(format, args));
        }
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): no memory even for a line
    }
    errno = saved_errno;
}

}  // namespace urxe::log
