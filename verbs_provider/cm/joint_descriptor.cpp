#include "verbs_provider/cm/joint_descriptor.h"

#include "net/os/signals.h"

#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sys/epoll.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include <array>
#include <csignal>

namespace urxe::provider {
namespace {

bool can_be_interrupted() {
    for (int number = 1; number < NSIG; ++number) {
        if (interrupts_calls(number)) {
            return true;
        }
    }
    return false;
}

// poll ends for any handler, and does not say which ran. So the signals after which the wait must
// go on are blocked, and end it through a descriptor. Their handlers run as it returns.
int poll_until_interrupted(int fd) {
    sigset_t blocked;
    sigset_t restarting;
    ::pthread_sigmask(SIG_BLOCK, nullptr, &blocked);
    sigemptyset(&restarting);
    for (int number = 1; number < NSIG; ++number) {
        if (sigismember(&blocked, number) == 0 && restarts_calls(number)) {
            sigaddset(&restarting, number);
            sigaddset(&blocked, number);
        }
    }
    const Fd signals(sigisemptyset(&restarting) != 0 ? -1
                                                     : ::signalfd(-1, &restarting, SFD_CLOEXEC));
    std::array<pollfd, 2> inputs{{{fd, POLLIN}, {signals.get(), POLLIN}}};
    return ::ppoll(inputs.data(), inputs.size(), nullptr, signals ? &blocked : nullptr);
}

}  // namespace

Result<Fd> join_descriptors(std::span<const int> descriptors) {
    Fd joint(::epoll_create1(EPOLL_CLOEXEC));
    for (const int fd : descriptors) {
        if (epoll_event input{.events = EPOLLIN};
            !joint || ::epoll_ctl(joint.get(), EPOLL_CTL_ADD, fd, &input) != 0) {
            return fail_errno("making an event channel");
        }
    }
    return joint;
}

Status wait_on_joint_descriptor(int fd) {
    const int flags = ::fcntl(fd, F_GETFL);
    if (flags < 0) {
        ::pause();  // another thread has closed it, and the kernel's call would go on waiting
        return Failure(Error{.code = EINTR});
    }
    pollfd input{.fd = fd, .events = POLLIN};
    if ((flags & O_NONBLOCK) != 0) {
        return ::poll(&input, 1, 0) > 0 ? Status() : Failure(Error{.code = EAGAIN});
    }
    // Another thread may install a handler meanwhile, and one with SA_RESETHAND goes as it runs.
    const bool is_interrupted = can_be_interrupted()
                                    ? poll_until_interrupted(fd) < 0
                                    : ::poll(&input, 1, -1) < 0 && can_be_interrupted();
    return is_interrupted ? Failure(Error{.code = EINTR}) : Status();
}

}  // namespace urxe::provider
