#include "net/os/doorbell.h"

#include "net/os/errno_kept.h"

#include <sys/eventfd.h>

namespace urxe {

Status Doorbell::open() {
    eventfd_ = Fd(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
    number_ = eventfd_.get();
    return eventfd_ ? Status() : fail_errno("cannot create an eventfd");
}

void Doorbell::close() {
    number_ = -1;
    eventfd_.reset();
}

// The only failure is a counter that is full already, which is as good as success.
void Doorbell::ring() const {
    const CancellationDeferred deferred;
    const ErrnoKept errno_kept;
    eventfd_write(number_, 1);
}

bool Doorbell::wait(std::vector<pollfd>& others, Time deadline) {
    using namespace std::chrono_literals;
    others.push_back({number_, POLLIN, 0});
    timespec limit{};
    if (deadline != never) {
        const Time now = std::chrono::steady_clock::now();
        const Duration timeout = std::max(deadline, now) - now;
        limit = {timeout / 1s, (timeout % 1s).count()};
    }
    ppoll(others.data(), others.size(), deadline == never ? nullptr : &limit, nullptr);
    if ((others.back().revents & POLLNVAL) != 0) {
        number_ = -1;
        std::ignore = eventfd_.release();
        return false;
    }
    if (eventfd_t rings = 0; others.back().revents != 0) {
        eventfd_read(number_, &rings);
    }
    return true;
}

}  // namespace urxe
