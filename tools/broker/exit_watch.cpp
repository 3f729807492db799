#include "tools/broker/exit_watch.h"

#include "net/control/address.h"

#include <sys/syscall.h>

namespace urxe::broker {
namespace {

// SO_PEERPIDFD, of Linux 6.5. Unlike a process id, it also reaches into another PID namespace.
constexpr int peer_pidfd_option = 77;

Fd open_peer_process(int socket) {
    int process = -1;
    socklen_t size = sizeof process;
    if (getsockopt(socket, SOL_SOCKET, peer_pidfd_option, &process, &size) == 0) {
        return Fd(process);
    }
    const Result<ucred> peer = peer_credentials(socket);
    return Fd(peer ? static_cast<int>(syscall(SYS_pidfd_open, peer->pid, 0)) : -1);
}

}  // namespace

ExitWatch::ExitWatch(EventLoop& loop, int socket, Callback callback)
    : process_(open_peer_process(socket)) {
    if (process_) {
        watch_.emplace(loop, process_.get(), [this, callback = std::move(callback)] {
            watch_.reset();
            callback();
        });
    }
}

}  // namespace urxe::broker
