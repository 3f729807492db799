#include "net/engine/warnings.h"

#include "net/os/log.h"

#include <mutex>

namespace urxe {

void Warnings::add(std::string_view line) noexcept {
    try {
        const std::lock_guard guard(lines_lock_);
        lines_.emplace_back(line);
        is_pending_ = true;
    } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the log needs memory too
    }
}

void Warnings::write_all() noexcept {
    if (writer_lock_.is_held_by_this_thread()) {
        return;  // in a signal handler
    }
    const std::lock_guard guard(writer_lock_);
    for (std::vector<std::string> lines = take(); !lines.empty(); lines = take()) {
        for (const std::string& line : lines) {
            log::warn("{}", line);
        }
    }
}

std::vector<std::string> Warnings::take() noexcept {
    const std::lock_guard guard(lines_lock_);
    is_pending_ = !lines_.empty();
    return std::exchange(lines_, {});
}

}  // namespace urxe
