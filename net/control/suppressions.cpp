#include "net/control/suppressions.h"

#include "base/words.h"
#include "net/os/files.h"

#include <fmt/ranges.h>
#include <fnmatch.h>

#include <algorithm>
#include <array>
#include <boost/algorithm/string/trim.hpp>

namespace urxe {
namespace {

constexpr auto finding_names = std::to_array<std::string_view>(
    {"leak", "changed-buffer", "unmapped-buffer", "region-in-use", "unacknowledged-event",
     "stuck-send-queue", "excess-reads", "small-cq"});

// The entries must fit into one variable.
constexpr std::size_t most_suppressions = 1000;
constexpr std::size_t most_suppression_bytes = 64 << 10;

std::string without_blanks(std::string_view text) {
    return boost::trim_copy_if(std::string(text), boost::is_any_of(" \t\r"));
}

}  // namespace

std::string_view name_of(FindingKind kind) {
    return finding_names.at(static_cast<std::size_t>(kind));
}

Result<Suppressions::Entry> Suppressions::parse(std::string_view line) {
    const std::size_t colon = line.find(':');
    Entry entry = {.pattern = without_blanks(line.substr(colon + 1))};
    if (colon == std::string_view::npos || entry.pattern.empty()) {
        return fail(EINVAL, "'{:.60}' is not an entry; write KIND:PATTERN, as in leak:libfoo.so",
                    line);
    }
    const std::string kind = lower_case(without_blanks(line.substr(0, colon)));
    if (const auto* found = std::ranges::find(finding_names, kind); found != finding_names.end()) {
        entry.kind = static_cast<FindingKind>(found - finding_names.begin());
    } else if (kind != "*") {
        return fail(EINVAL, "'{:.60}' is no kind of finding; use {} or *", kind,
                    fmt::join(finding_names, ", "));
    }
    return entry;
}

Status Suppressions::add(std::string_view text, std::string_view origin) {
    constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";
    if (text.find('\0') != std::string_view::npos) {
        return fail(EINVAL, "{}:1: the file is in UTF-16, or is not text; save it as UTF-8",
                    origin);
    }
    for (int number = 1; !text.empty(); ++number) {
        text.remove_prefix(text.starts_with(byte_order_mark) ? byte_order_mark.size() : 0);
        const std::string_view whole = text.substr(0, text.find_first_of("\r\n"));
        text.remove_prefix(whole.size());
        text.remove_prefix(text.starts_with("\r\n") ? 2 : std::min<std::size_t>(text.size(), 1));

        // A # within a word belongs to it, as in the name of a C++ lambda.
        const std::string line =
            without_blanks(whole.substr(0, std::min(whole.find(" #"), whole.find("\t#"))));
        if (line.empty() || line.starts_with('#')) {
            continue;
        }
        const Result<Entry> entry = parse(line);
        if (!entry) {
            return fail(EINVAL, "{}:{}: {}", origin, number, entry.error().reason);
        }
        if (std::ranges::count(entries_, *entry) == 0) {
            entries_.push_back(*entry);
            bytes_ += entry->pattern.size();
        }
        if (entries_.size() > most_suppressions || bytes_ > most_suppression_bytes) {
            return fail(EFBIG,
                        "{}:{}: more than {} entries, or 64 KiB of them; use patterns with *",
                        origin, number, most_suppressions);
        }
    }
    return {};
}

Status Suppressions::add_file(const std::string& path) {
    const Result<std::string> text = read_user_file(path, "suppression file");
    URXE_TRY(text);
    return add(*text, path);
}

// "libfoo" stands for "libfoo.so.1" too, as does "libfoo.so", and "f" for the C++ function
// "f(int)".
bool Suppressions::matches(FindingKind kind, const std::string& name) const {
    return std::ranges::any_of(entries_, [&](const Entry& entry) {
        const auto matches_with = [&](const char* ending) {
            return ::fnmatch((entry.pattern + ending).c_str(), name.c_str(), FNM_NOESCAPE) == 0;
        };
        return entry.kind.value_or(kind) == kind &&
               (entry.pattern == name ||
                std::ranges::any_of(std::array{"", ".*", "(*"}, matches_with));
    });
}

std::string Suppressions::text() const {
    std::string lines;
    for (const Entry& entry : entries_) {
        lines += fmt::format("{}:{}\n", entry.kind ? name_of(*entry.kind) : "*", entry.pattern);
    }
    return lines;
}

}  // namespace urxe
