// For steps of a test that are not what it is about: a failure is thrown, with its reason.
#pragma once

#include "base/error.h"

#include <stdexcept>

namespace urxe::sim {

inline void must(const Status& status) {
    if (!status) {
        throw std::runtime_error(status.error().reason);
    }
}

template <class T>
T& must(const Result<T*>& result) {
    if (!result) {
        throw std::runtime_error(result.error().reason);
    }
    return **result;
}

template <class... Args>
void expect(bool holds, fmt::format_string<Args...> otherwise, Args&&... args) {
    if (!holds) {
        throw std::runtime_error(
            fmt::vformat(format_text(otherwise), fmt::make_format_args(args...)));
    }
}

// The errno of a refusal, or 0.
template <class T>
int code_of(const Result<T>& result) {
    return result ? 0 : result.error().code;
}

template <class T>
std::string reason_of(const Result<T>& result) {
    return result ? "" : result.error().reason;
}

}  // namespace urxe::sim
