// Sends a call that names an RDMA path to urxe's replacement for that path.
#pragma once

#include "verbs_provider/preload/backend.h"

#include <array>
#include <climits>

namespace urxe::preload {

// Whether liburxe.so has to be asked about `path`.
bool is_rdma_path(const char* path);

class Redirection {
public:
    explicit Redirection(const char* path);

    [[nodiscard]] PathKind kind() const { return kind_; }
    [[nodiscard]] const char* path() const {
        return kind_ == PathKind::unchanged ? original_ : replacement_.data();
    }

private:
    const char* original_;
    PathKind kind_ = PathKind::unchanged;
    std::array<char, PATH_MAX> replacement_{};
};

// Not inlined, so that ordinary calls do not get the large buffer: a signal's stack may be small.
template <class Call>
[[gnu::noinline]] auto call_redirected(const char* path, Call call) {
    return call(Redirection(path).path());
}

// Gives `call` the path to use in place of `path`.
template <class Call>
auto redirected(const char* path, Call call) {
    return is_rdma_path(path) ? call_redirected(path, call) : call(path);
}

}  // namespace urxe::preload
