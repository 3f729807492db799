#include "net/os/files.h"

#include "net/os/fd.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <filesystem>

namespace urxe {
namespace {

constexpr std::size_t max_file_size = std::size_t{4} << 20;

bool write_all(const Fd& file, std::string_view text) {
    while (!text.empty()) {
        const ssize_t written = write(file.get(), text.data(), text.size());
        if (written < 0) {
            return false;
        }
        text.remove_prefix(written);
    }
    return true;
}

}  // namespace

Result<std::string> read_file(const std::string& path) {
    const Fd file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
    std::string text;
    for (std::array<char, 4096> buffer{}; text.size() <= max_file_size;) {
        const ssize_t size = file ? read(file.get(), buffer.data(), buffer.size()) : -1;
        if (size < 0) {
            return fail_errno("cannot read " + path);
        }
        if (size == 0) {
            return text;
        }
        text.append(buffer.data(), size);
    }
    return fail(EFBIG, "{} is larger than {} bytes", path, max_file_size);
}

Result<std::string> read_user_file(const std::string& path, std::string_view kind) {
    constexpr std::size_t largest = 1 << 20;
    const Fd file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
    std::string text(largest + 1, '\0');
    std::size_t size = 0;
    ssize_t got = -1;
    while (file && (got = read(file.get(), text.data() + size, text.size() - size)) > 0) {
        size += got;
    }
    if (got < 0) {
        return fail_errno(fmt::format("cannot read the {} {}", kind, path));
    }
    if (size > largest) {
        return fail(EFBIG, "{} is too large for a {} (over 1 MiB)", path, kind);
    }
    text.resize(size);
    return text;
}

Status replace_file(const std::string& path, const std::string& temporary, std::string_view text,
                    Durability durability) {
    const Fd file(
        open(temporary.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0644));
    if (file && write_all(file, text) &&
        (durability == Durability::memory || fsync(file.get()) == 0) &&
        std::rename(temporary.c_str(), path.c_str()) == 0) {
        return {};
    }
    Failure failure = fail_errno("cannot write " + path);
    unlink(temporary.c_str());
    return failure;
}

std::string_view take_line(std::string_view& text) {
    const std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    return line.ends_with('\r') ? line.substr(0, line.size() - 1) : line;
}

void remove_tree(const std::string& path) {
    std::error_code ignored;
    std::filesystem::remove_all(path, ignored);
}

Status make_directories(const std::string& path, mode_t mode) {
    if (mkdir(path.c_str(), mode) == 0 || errno == EEXIST) {
        return {};
    }
    if (const std::size_t slash = path.rfind('/');
        errno == ENOENT && slash != 0 && slash != std::string::npos) {
        URXE_TRY(make_directories(path.substr(0, slash), mode));
        if (mkdir(path.c_str(), mode) == 0 || errno == EEXIST) {
            return {};
        }
    }
    return fail_errno("cannot make the directory " + path);
}

std::vector<std::string> list_directory(const std::string& path) {
    std::vector<std::string> names;
    std::error_code error;
    for (std::filesystem::directory_iterator entry(path, error), end; !error && entry != end;
         entry.increment(error)) {
        names.push_back(entry->path().filename());
    }
    return names;
}

}  // namespace urxe
