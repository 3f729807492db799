// Lets processes take turns at writing a file, without hanging on one that is stopped in its turn.
#pragma once

#include "net/os/fd.h"

namespace urxe {

// A record lock: it excludes other processes, even on a shared descriptor, but not other threads.
class FileLock {
public:
    // False if another process has kept it for seconds. Later calls then try only once, until one
    // succeeds. True also on a file system without locks.
    [[nodiscard]] bool acquire(const Fd& file);
    static void release(const Fd& file);

private:
    bool has_given_up_ = false;
};

}  // namespace urxe
