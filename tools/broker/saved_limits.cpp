#include "tools/broker/saved_limits.h"

#include "net/os/files.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

namespace urxe::broker {
namespace {

constexpr std::string_view first_line = "urxe limits 1";
constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";

std::string directory_of(const std::string& file) {
    return file.substr(0, file.rfind('/'));
}

// Anyone can make a directory in /var/tmp, and XDG_STATE_HOME may be inherited from another user.
bool is_ours(const std::string& directory) {
    struct stat status{};
    return stat(directory.c_str(), &status) == 0 && status.st_uid == geteuid();
}

// The file may have been repaired by hand.
std::string_view without_trailing_blanks(std::string_view line) {
    return line.substr(0, line.find_last_not_of(" \t") + 1);
}

Status parse_group(std::string_view line, LimitsByPath& groups) {
    const std::size_t tab = line.find('\t');
    if (tab == std::string_view::npos) {
        return fail(EBADMSG, "expected a path, a tab and limits");
    }
    Result<std::string> path = normalise_group_path(line.substr(0, tab));
    URXE_TRY(path);
    Result<Limits> limits = Limits::parse(line.substr(tab + 1));
    URXE_TRY(limits);
    groups[*path] = *limits;
    return {};
}

Failure damaged(const std::string& file, int line, std::string_view reason) {
    return fail(EBADMSG, "the saved limits cannot be read: {}:{}: {}; repair or delete the file",
                file, line, reason);
}

std::string to_text(const LimitsByPath& groups) {
    std::string text = fmt::format("{}\n", first_line);
    for (const auto& [path, limits] : groups) {
        text += fmt::format("{}\t{}\n", path, limits.to_string());
    }
    return text;
}

}  // namespace

Result<LimitsByPath> load_limits(const std::string& file) {
    Result<std::string> content = is_ours(directory_of(file)) ? read_file(file) : fail(ENOENT, "");
    if (!content && content.error().code == ENOENT) {
        return LimitsByPath{};
    }
    URXE_TRY(content);
    std::string_view text = *content;
    text.remove_prefix(text.starts_with(byte_order_mark) ? byte_order_mark.size() : 0);
    if (without_trailing_blanks(take_line(text)) != first_line) {
        return damaged(file, 1, fmt::format("expected '{}'", first_line));
    }
    LimitsByPath groups;
    for (int number = 2; !text.empty(); ++number) {
        if (const std::string_view line = take_line(text); !without_trailing_blanks(line).empty()) {
            if (const Status parsed = parse_group(line, groups); !parsed) {
                return damaged(file, number, parsed.error().reason);
            }
        }
    }
    return groups;
}

Result<LimitsByPath> change_saved_limits(const std::string& file,
                                         const std::function<void(LimitsByPath&)>& change) {
    const std::string directory = directory_of(file);
    URXE_TRY(make_private_directories(directory));
    if (!is_ours(directory)) {
        return fail(EACCES, "cannot save limits in {}, which is another user's; set XDG_STATE_HOME",
                    directory);
    }
    const Fd lock(open(directory.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    flock(lock.get(), LOCK_EX);
    Result<LimitsByPath> groups = load_limits(file);
    URXE_TRY(groups);
    change(*groups);
    if (!groups->empty()) {
        URXE_TRY(replace_file(file, file + ".new", to_text(*groups), Durability::disk));
    } else if (unlink(file.c_str()) != 0 && errno != ENOENT) {
        return fail_errno("cannot remove " + file);
    }
    return groups;
}

}  // namespace urxe::broker
