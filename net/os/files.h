// Small text files, read and written whole, and their directories.
#pragma once

#include "base/error.h"

#include <sys/types.h>

#include <string>
#include <string_view>
#include <vector>

namespace urxe {

// EFBIG beyond a few megabytes.
Result<std::string> read_file(const std::string& path);

// One that the user names, of up to 1 MiB. Unlike `read_file` it waits for a pipe, as in
// `<(generate)`. `kind` is for messages: "configuration file".
Result<std::string> read_user_file(const std::string& path, std::string_view kind);

enum class Durability : bool { memory, disk };

// Writes `temporary` and renames it, so that a reader sees all of the old text or all of the new.
Status replace_file(const std::string& path, const std::string& temporary, std::string_view text,
                    Durability durability);

// Removes the first line from `text`, and returns it without its end.
std::string_view take_line(std::string_view& text);

// Follows no link.
void remove_tree(const std::string& path);

// As `mkdir -p`.
Status make_directories(const std::string& path, mode_t mode);
inline Status make_private_directories(const std::string& path) {
    return make_directories(path, 0700);
}

// The names in a directory; none if it cannot be read.
std::vector<std::string> list_directory(const std::string& path);

}  // namespace urxe
