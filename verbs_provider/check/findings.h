// How `urxe run --check` reports what it found: once for each place, unless that is suppressed.
#pragma once

#include "net/control/suppressions.h"
#include "verbs_provider/check/call_site.h"

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace urxe::provider::check {

enum class Severity : std::uint8_t {
    warning,  // a correct program may do it too, so it is shown only at the log level info
    error,    // makes `urxe run --check` exit with a failure
};

bool shows_warnings();

struct Finding {
    FindingKind kind;
    Severity severity = Severity::error;
    std::string_view text;
    CallSite site = CallSite::here();
    std::string_view site_role = "called";
    std::optional<CallSite> noticed_at;  // if that is elsewhere

    // For a leak: how many, and of what. One place may make several types of object.
    std::size_t count = 1;
    std::string_view type;
};

void report(const Finding& finding) noexcept;

bool is_suppressed(FindingKind kind, const std::vector<Frame>& frames);

// The innermost frame that is the program's or a library's own doing, as in "made in PLACE".
std::string place_of(const std::vector<Frame>& frames);

// At exit: gives the count of each finding that came more than once.
void report_counts() noexcept;

}  // namespace urxe::provider::check
