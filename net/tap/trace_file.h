// The file of `--trace`, to which any number of processes add. It is complete after each addition,
// so a crash leaves it readable.
#pragma once

#include "base/error.h"
#include "net/os/file_lock.h"

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace urxe {

// For one thread at a time.
class TraceFile {
public:
    static constexpr std::uint64_t default_size = std::uint64_t{1} << 30;

    // Creates the file, or continues one that another process has begun. It is JSON if its name
    // ends in .json.
    static Result<TraceFile> open(const std::string& path, std::uint64_t most_bytes);

    // Empties the file, unless another command's processes still add to it.
    Status start_afresh();

    [[nodiscard]] bool is_json() const { return is_json_; }
    [[nodiscard]] const Fd& descriptor() const { return file_; }

    // False if the file has ended, or a stopped process has it.
    [[nodiscard]] bool lock();
    void unlock() { FileLock::release(file_); }

    // Needs the lock. Takes lines, or JSON values that each follow a comma, and says where they
    // end. If they do not fit, the file ends with a note.
    std::optional<std::uint64_t> append(std::string records);
    // Replaces the end of what an `append` wrote.
    void amend(std::uint64_t end, std::string_view text) const;

private:
    TraceFile(Fd file, bool is_json, std::uint64_t most_bytes);

    [[nodiscard]] std::string_view opening() const;
    [[nodiscard]] std::string_view closing() const;
    [[nodiscard]] std::string last_note() const;
    [[nodiscard]] bool is_closing_at(std::uint64_t place) const;
    [[nodiscard]] bool write_at(std::uint64_t place, std::string_view text) const;

    Fd file_;
    FileLock lock_;
    bool is_json_;
    bool has_ended_ = false;
    std::uint64_t most_bytes_;
};

}  // namespace urxe
