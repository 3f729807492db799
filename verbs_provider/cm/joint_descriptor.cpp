#include "verbs_provider/cm/joint_descriptor.h"

#include "net/os/signals.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/epoll.h>
#include <unistd.h>

#include <csignal>

namespace urxe::provider {
namespace {

// poll ends for any signal, and the kernel's GET_EVENT only for one whose handler lacks SA_RESTART.
// poll does not say which signal came, so any such handler counts.
bool can_be_interrupted() {
    for (int number = 1; number < NSIG; ++number) {
        if (interrupts_calls(number)) {
            return true;
        }
    }
    return false;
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
    const bool blocks = (flags & O_NONBLOCK) == 0;
    if (flags < 0) {
        ::pause();  // another thread has closed it, and the kernel's call would go on waiting
        return Failure(Error{.code = EINTR});
    }
    pollfd input{.fd = fd, .events = POLLIN};
    const int ready = ::poll(&input, 1, blocks ? -1 : 0);
    if (ready == 0 || (ready < 0 && can_be_interrupted())) {
        return Failure(Error{.code = ready == 0 ? EAGAIN : EINTR});
    }
    return {};
}

}  // namespace urxe::provider
