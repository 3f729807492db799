// Sends a call that names an RDMA path to urxe's replacement for that path.
#pragma once

#include "verbs_provider/preload/backend.h"

#include <fcntl.h>

#include <array>
#include <climits>

namespace urxe::preload {

inline constexpr const char* class_folder = "/sys/class";

// Goes by the text alone, and makes no system call.
bool may_be_rdma_path(const char* path);

// Whether it is what realpath makes of the path of a counter.
bool is_resolved_counter(const char* path);

// Whether `path`, seen from the descriptor `folder`, leads to `other`. It keeps errno.
bool is_same_folder(int folder, const char* path, const char* other);

class Redirection {
public:
    // A relative path starts at the descriptor `folder`.
    Redirection(int folder, const char* path);

    [[nodiscard]] PathKind kind() const { return kind_; }
    [[nodiscard]] const char* path() const {
        return kind_ == PathKind::unchanged ? original_ : replacement_.data();
    }
    // The program's path from the root, unless it is unchanged.
    [[nodiscard]] const char* absolute() const { return absolute_.data(); }

private:
    const char* original_;
    PathKind kind_ = PathKind::unchanged;
    std::array<char, 512> absolute_{};
    std::array<char, PATH_MAX> replacement_{};
};

// Not inlined, so that ordinary calls do not get the large buffer: a signal's stack may be small.
template <class Call>
[[gnu::noinline]] auto call_redirected(int folder, const char* path, Call call) {
    return call(Redirection(folder, path).path());
}

// Gives `call` the path to use in place of `path`.
template <class Call>
auto redirected_at(int folder, const char* path, Call call) {
    return may_be_rdma_path(path) ? call_redirected(folder, path, call) : call(path);
}

template <class Call>
auto redirected(const char* path, Call call) {
    return redirected_at(AT_FDCWD, path, call);
}

}  // namespace urxe::preload
