// Processes of urxe's that the program must not find among its children.
#pragma once

#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace urxe {

// Whether orphans come to this process: it is a container's first, or has asked for them.
inline bool adopts_orphans() {
    int is_subreaper = 0;
    return ::getpid() == 1 ||
           (::prctl(PR_GET_CHILD_SUBREAPER, &is_subreaper) == 0 && is_subreaper != 0);
}

// As fork, without its handlers. The child has no exit signal, so only a wait that asks for such
// children sees it, for as long as it calls no exec. It adopts its own descendants' orphans.
inline pid_t fork_unseen() {
    const auto child = static_cast<pid_t>(::syscall(SYS_clone, 0, 0, 0, 0, 0));
    if (child == 0) {
        ::prctl(PR_SET_CHILD_SUBREAPER, 1);
    }
    return child;
}

}  // namespace urxe
