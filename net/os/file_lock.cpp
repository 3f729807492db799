#include "net/os/file_lock.h"

#include <fcntl.h>

#include <cerrno>
#include <chrono>
#include <thread>

namespace urxe {
namespace {

bool set_record_lock(const Fd& file, short type) {
    // One byte far beyond the end, clear of a capture's other locks.
    const struct flock turn = {
        .l_type = type, .l_whence = SEEK_SET, .l_start = off_t{1} << 61, .l_len = 1};
    return ::fcntl(file.get(), F_SETLK, &turn) == 0 || (errno != EAGAIN && errno != EACCES);
}

}  // namespace

bool FileLock::acquire(const Fd& file) {
    constexpr int quick_tries = 20;
    constexpr std::chrono::microseconds pause{50};
    constexpr std::chrono::seconds patience{3};
    const auto deadline = std::chrono::steady_clock::now() + patience;
    for (int tries = 0; !set_record_lock(file, F_WRLCK); ++tries) {
        if (has_given_up_ || std::chrono::steady_clock::now() > deadline) {
            has_given_up_ = true;
            return false;
        }
        if (tries >= quick_tries) {
            const CancellationDeferred deferred;
            std::this_thread::sleep_for(pause);
        }
    }
    has_given_up_ = false;
    return true;
}

void FileLock::release(const Fd& file) {
    set_record_lock(file, F_UNLCK);
}

}  // namespace urxe
