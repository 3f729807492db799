// The private directory that holds a broker's files, and what keeps it from being left behind.
#pragma once

#include "base/error.h"
#include "net/os/fd.h"

#include <string>

namespace urxe::broker {

// It is locked for as long as this, or a copy in a forked process, is open. One without a lock is
// stale, and the next broker removes it.
class RuntimeDirectory {
public:
    // In the first of XDG_RUNTIME_DIR, /dev/shm and /tmp that will have it.
    static Result<RuntimeDirectory> create();

    [[nodiscard]] const std::string& path() const { return path_; }

private:
    RuntimeDirectory(std::string path, Fd lock) : path_(std::move(path)), lock_(std::move(lock)) {}
    static Result<RuntimeDirectory> create_in(const std::string& parent);

    std::string path_;
    Fd lock_;
};

}  // namespace urxe::broker
