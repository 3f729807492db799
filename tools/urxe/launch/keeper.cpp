#include "tools/urxe/launch/keeper.h"

#include "net/os/children.h"
#include "net/os/fd.h"

#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/wait.h>

#include <array>
#include <cstdlib>

namespace urxe::cli {
namespace {

// So that no reader of the caller's pipes waits for this process. urxe's own descriptors have
// FD_CLOEXEC, and stay.
void close_inherited_descriptors() {
    DIR* listing = ::opendir("/proc/self/fd");
    while (const dirent* entry = listing != nullptr ? ::readdir(listing) : nullptr) {
        char* end = nullptr;
        const auto fd = static_cast<int>(std::strtol(entry->d_name, &end, 10));
        if (*end == '\0' && ::fcntl(fd, F_GETFD) == 0) {
            ::close(fd);
        }
    }
}

// Renews the lease whenever a broker dies, until `process` ends. It polls while renewing fails, and
// without `pidfd`, which an old kernel or a seccomp filter refuses.
[[noreturn]] void keep(std::optional<broker::Lease> lease, pid_t process, const Fd& pidfd) {
    constexpr int polling_period_ms = 200;
    ::setsid();
    ::prctl(PR_SET_NAME, "urxe-keeper");
    close_inherited_descriptors();
    [[maybe_unused]] const int moved = ::chdir("/");
    for (bool is_failing = false;;) {
        std::array<pollfd, 2> waits = {
            {{pidfd.get(), POLLIN, 0},
             {lease && !is_failing ? lease->descriptor() : -1, POLLIN, 0}}};
        ::poll(waits.data(), waits.size(), pidfd && !is_failing ? -1 : polling_period_ms);
        if (waits[0].revents != 0 || ::getpgid(process) < 0) {
            ::_exit(0);
        }
        if (lease && !lease->is_current()) {
            const Status renewed = lease->renew();
            is_failing = !renewed && renewed.error().code != EIDRM;
            if (!renewed && !is_failing) {
                lease.reset();  // `urxe down` has ended the device
            }
        }
    }
}

// Through a child that ends at once, so that the program finds no child that it did not make.
pid_t fork_orphan() {
    const pid_t child = ::fork();
    if (child == 0) {
        ::setsid();
        const pid_t orphan = ::fork();
        if (orphan != 0) {
            ::_exit(orphan < 0 ? errno : 0);
        }
        return 0;
    }
    int status = 0;
    if (child > 0) {
        ::waitpid(child, &status, 0);
        errno = WEXITSTATUS(status);
    }
    return status == 0 ? child : -1;
}

}  // namespace

Status start_keeper(broker::Lease lease) {
    const pid_t self = ::getpid();
    const Fd pidfd(static_cast<int>(::syscall(SYS_pidfd_open, self, 0)));
    const pid_t keeper = adopts_orphans() ? fork_unseen() : fork_orphan();
    if (keeper == 0) {
        keep(std::move(lease), self, pidfd);
    }
    return keeper > 0 ? Status()
                      : fail_errno("cannot start the process that keeps the device alive");
}

}  // namespace urxe::cli
