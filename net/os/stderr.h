// Writes to the host program's stderr. It needs only libc, so that the shim can use it too.
#pragma once

#include <poll.h>
#include <sys/uio.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <span>

namespace urxe {

// In one call. Nobody may be reading any more, and that must not end the program. A SIGPIPE that
// was pending already is the program's own. A pipe that stays full costs the line, not a thread.
inline void write_to_stderr(std::span<const iovec> pieces) {
    constexpr int patience_ms = 100;
    if (pollfd output{STDERR_FILENO, POLLOUT, 0}; ::poll(&output, 1, patience_ms) == 0) {
        return;
    }
    sigset_t pipe_signal;
    ::sigemptyset(&pipe_signal);
    ::sigaddset(&pipe_signal, SIGPIPE);
    sigset_t mask;
    ::pthread_sigmask(SIG_BLOCK, &pipe_signal, &mask);
    sigset_t pending;
    ::sigpending(&pending);
    if (::writev(STDERR_FILENO, pieces.data(), static_cast<int>(pieces.size())) < 0 &&
        errno == EPIPE && ::sigismember(&pending, SIGPIPE) == 0) {
        const timespec at_once{};
        ::sigtimedwait(&pipe_signal, nullptr, &at_once);
    }
    ::pthread_sigmask(SIG_SETMASK, &mask, nullptr);
}

}  // namespace urxe
