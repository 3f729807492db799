// Sends a call that names an RDMA path to urxe's stand-in for that path.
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

    [[nodiscard]] Target target() const { return target_; }
    [[nodiscard]] const char* path() const {
        return target_ == Target::unchanged ? original_ : replacement_.data();
    }

private:
    const char* original_;
    Target target_ = Target::unchanged;
    std::array<char, PATH_MAX> replacement_{};
};

// Apart, so that ordinary calls, on a signal's small stack perhaps, do not pay for the buffer.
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
