#include "verbs_provider/check/findings.h"

#include "net/control/verdict.h"
#include "net/os/cancellation.h"
#include "net/os/environment.h"
#include "net/os/errno_kept.h"
#include "net/os/futex_lock.h"
#include "net/os/log.h"
#include "net/os/per_process.h"

#include <algorithm>
#include <chrono>
#include <map>
#include <mutex>
#include <span>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

namespace urxe::provider::check {
namespace {

constexpr std::size_t most_findings_shown = 40;
constexpr std::size_t most_frames_shown = 12;

// `urxe run` passes the entries themselves. The file is for a program that sets the variable.
Suppressions read_suppressions() {
    Suppressions all;
    Status read = all.add(read_variable(Suppressions::variable), Suppressions::variable);
    if (const std::string path = read_variable("URXE_SUPPRESS"); read && !path.empty()) {
        read = all.add_file(path);
    }
    if (!read) {
        log::error("check: suppressions are left out: {}", read.error().reason);
    }
    return all;
}

struct Reported {
    using Key = std::tuple<FindingKind, Severity, std::string_view, CallSite>;
    struct Occurrences {
        std::size_t count = 0;
        std::size_t count_shown = 0;  // 0 if it was not shown
        std::string place;
    };

    const Suppressions suppressions = read_suppressions();
    // Not held while symbols are looked up: that unmaps memory, and so waits for the engine's lock.
    FutexLock lock;
    std::map<Key, Occurrences> occurrences;
    std::size_t unsuppressed = 0;
};

void print(Severity severity, std::string_view text) {
    if (severity == Severity::error) {
        log::error("check: error: {}", text);
    } else {
        log::info("check: warning: {}", text);
    }
}

const Frame* own_frame(const std::vector<Frame>& frames) {
    const auto found = std::ranges::find(frames, false, &Frame::is_in_librdmacm);
    return found != frames.end() ? &*found : nullptr;
}

std::string stack_text(std::string_view role, const std::vector<Frame>& frames) {
    std::string text;
    for (const Frame& frame : std::span(frames).first(std::min(frames.size(), most_frames_shown))) {
        text += fmt::format("\n{:>14} {}{}", text.empty() ? fmt::format("{} at", role) : "from",
                            frame.place(), frame.file.empty() ? "" : " in " + frame.library);
    }
    return text;
}

std::string suppression_text(FindingKind kind, const std::vector<Frame>& frames) {
    const Frame* frame = own_frame(frames);
    std::string name = "*";
    if (frame != nullptr) {
        name = frame->function.empty() ? frame->library : frame->function;
    }
    return fmt::format("\n  to suppress: {}:{}", name_of(kind), name);
}

void report_or_throw(const Finding& finding) {
    Reported& reported = PerProcess<Reported>::get();
    std::unique_lock lock(reported.lock);
    Reported::Occurrences& seen =
        reported.occurrences[{finding.kind, finding.severity, finding.type, finding.site}];
    if (std::exchange(seen.count, seen.count + finding.count) != 0) {
        return;
    }
    lock.unlock();

    const std::vector<Frame> frames = finding.site.frames();
    const auto later = finding.noticed_at ? finding.noticed_at->frames() : std::vector<Frame>();
    if (is_suppressed(finding.kind, frames) || is_suppressed(finding.kind, later)) {
        return;
    }
    if (finding.severity == Severity::error) {
        report_check_error();
    }
    lock.lock();
    if (++reported.unsuppressed > most_findings_shown) {
        return;
    }
    seen.count_shown = finding.count;
    seen.place = place_of(frames);
    lock.unlock();
    print(finding.severity,
          fmt::format("{}{}{}{}", finding.text, stack_text(finding.site_role, frames),
                      stack_text("noticed", later), suppression_text(finding.kind, frames)));
}

}  // namespace

bool shows_warnings() {
    return log::enabled(log::Level::info);
}

void report(const Finding& finding) noexcept {
    if (finding.severity == Severity::warning && !shows_warnings()) {
        return;
    }
    const CancellationDeferred deferred;
    const ErrnoKept errno_kept;
    try {
        report_or_throw(finding);
    } catch (const std::exception&) {
        print(finding.severity, finding.text);
        if (finding.severity == Severity::error) {
            report_check_error();
        }
    }
}

bool is_suppressed(FindingKind kind, const std::vector<Frame>& frames) {
    const Suppressions& suppressions = PerProcess<Reported>::get().suppressions;
    // The empty name stands for a stack that has no frame.
    return suppressions.matches(kind, "") || std::ranges::any_of(frames, [&](const Frame& frame) {
               return suppressions.matches(kind, frame.function) ||
                      suppressions.matches(kind, frame.library) ||
                      suppressions.matches(kind, frame.file);
           });
}

std::string place_of(const std::vector<Frame>& frames) {
    const Frame* frame = own_frame(frames);
    return frame != nullptr ? frame->place() : "an unknown place";
}

void report_counts() noexcept {
    Reported* reported = PerProcess<Reported>::find();
    if (reported == nullptr || !reported->lock.try_lock_for(std::chrono::seconds(1))) {
        return;
    }
    const std::scoped_lock lock(std::adopt_lock, reported->lock);
    for (const auto& [key, seen] : reported->occurrences) {
        if (seen.count_shown != 0 && seen.count > seen.count_shown) {
            const FindingKind kind = std::get<FindingKind>(key);
            log::error("check: {} times in all: {} at {}", seen.count, name_of(kind), seen.place);
        }
    }
    if (reported->unsuppressed > most_findings_shown) {
        log::error("check: {} more findings were not shown",
                   reported->unsuppressed - most_findings_shown);
    }
}

}  // namespace urxe::provider::check
