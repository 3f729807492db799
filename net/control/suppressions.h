// The kinds of finding that `--check` has, and the entries of `--suppress` that silence them.
#pragma once

#include "base/error.h"

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace urxe {

enum class FindingKind : std::uint8_t {
    leak,
    changed_buffer,
    unmapped_buffer,
    region_in_use,
    unacknowledged_event,
    stuck_send_queue,
    excess_reads,
    small_cq,
};

// "changed-buffer", and the like.
std::string_view name_of(FindingKind kind);

class Suppressions {
public:
    // Holds `text`, for processes that cannot reach the file.
    static constexpr const char* variable = "URXE_SUPPRESSIONS";

    // Lines of KIND:PATTERN. An error begins with `origin` and the number of the line.
    Status add(std::string_view text, std::string_view origin);
    Status add_file(const std::string& path);

    // `name` is that of a function, a library, a program or a source file.
    [[nodiscard]] bool matches(FindingKind kind, const std::string& name) const;
    // As `add` reads it.
    [[nodiscard]] std::string text() const;

private:
    struct Entry {
        std::optional<FindingKind> kind;  // none for all
        std::string pattern;

        bool operator==(const Entry&) const = default;
    };

    static Result<Entry> parse(std::string_view line);

    std::vector<Entry> entries_;
    std::size_t bytes_ = 0;  // of their patterns
};

}  // namespace urxe
