// How `urxe run --check` learns that one of its command's processes found an error.
#pragma once

#include "base/error.h"

#include <string>

namespace urxe {

// Makes the `urxe run --check` above this process exit with a failure. Without one it does nothing.
void report_check_error() noexcept;

// The other end: a file that processes mark, whatever user or network they have moved to.
class Verdict {
public:
    static constexpr const char* variable = "URXE_VERDICT";  // holds `path`

    static Result<Verdict> create();
    Verdict(Verdict&& other) noexcept : path_(std::exchange(other.path_, {})) {}
    Verdict& operator=(Verdict&&) = delete;
    ~Verdict();

    [[nodiscard]] const std::string& path() const { return path_; }
    [[nodiscard]] bool has_errors() const;

private:
    explicit Verdict(std::string path) : path_(std::move(path)) {}

    std::string path_;
};

}  // namespace urxe
