#include "net/os/event_signal.h"

#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>

namespace urxe {

Result<Fd> create_event_signal() {
    Fd timer(::timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC));
    if (!timer) {
        return fail_errno("create a descriptor for events");
    }
    return timer;
}

// Setting the count takes no timer interrupt, but needs a kernel with CONFIG_CHECKPOINT_RESTORE.
bool raise_event_signal(int fd, std::uint64_t value) {
    constexpr unsigned long set_ticks = _IOW('T', 0, std::uint64_t);  // TFD_IOC_SET_TICKS
    constexpr itimerspec long_ago = {.it_interval = {}, .it_value = {.tv_sec = 0, .tv_nsec = 1}};
    return ::syscall(SYS_ioctl, fd, set_ticks, &value) == 0 ||
           ::timerfd_settime(fd, TFD_TIMER_ABSTIME, &long_ago, nullptr) == 0;
}

void clear_event_signal(int fd) {
    constexpr itimerspec disarmed{};
    ::timerfd_settime(fd, 0, &disarmed, nullptr);
}

bool is_event_signal(int fd) {
    itimerspec setting{};
    return ::timerfd_gettime(fd, &setting) == 0;
}

}  // namespace urxe
