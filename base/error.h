// Errors as values: an errno for the program, and a reason for the person who debugs it.
#pragma once

#include "base/format.h"
#include "base/speed.h"

#include <tl/expected.hpp>

#include <cerrno>
#include <string>
#include <string_view>
#include <utility>

namespace urxe {

struct Error {
    int code = 0;        // an errno value
    std::string reason;  // one line, with the values that were refused
};

template <class T>
using Result = tl::expected<T, Error>;
using Status = Result<void>;
using Failure = tl::unexpected<Error>;

URXE_COLD Failure fail_formatted(int code, fmt::string_view format, fmt::format_args args);

// `return fail(EINVAL, "{} is too large", size);`
template <class... Args>
[[nodiscard]] URXE_COLD Failure fail(int code, fmt::format_string<Args...> format, Args&&... args) {
    return fail_formatted(code, format_text(format), fmt::make_format_args(args...));
}

// The failure of the system call that just set errno: "<action>: <what errno means>".
[[nodiscard]] URXE_COLD Failure fail_errno(std::string_view action);

}  // namespace urxe

// Returns from the calling function if `result` holds an error.
#define URXE_TRY(result)                                              \
    do {                                                              \
        if (auto&& urxe_tried = (result); !urxe_tried) [[unlikely]] { \
            return ::tl::unexpected(std::move(urxe_tried.error()));   \
        }                                                             \
    } while (false)
