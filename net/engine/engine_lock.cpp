#include "net/engine/engine_lock.h"

#include <linux/futex.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>

namespace urxe {

using namespace std::chrono_literals;
using std::chrono::steady_clock;

void EngineLock::wait_for_lock() {
    const int saved_errno = errno;
    ++waiters_;
    while (state_.exchange(State::wanted, std::memory_order_acquire) != State::free) {
        ::syscall(SYS_futex, &state_, FUTEX_WAIT_PRIVATE, State::wanted, nullptr);
    }
    --waiters_;
    errno = saved_errno;
    enter();
}

void EngineLock::wake_waiter() {
    ::syscall(SYS_futex, &state_, FUTEX_WAKE_PRIVATE, 1);
}

bool EngineLock::try_lock_for(std::chrono::nanoseconds time) {
    const auto end = (steady_clock::now() + time).time_since_epoch();
    const timespec deadline{end / 1s, (end % 1s).count()};
    ++waiters_;
    bool taken = try_lock();
    for (bool is_late = false; !taken && !is_late;) {
        taken = state_.exchange(State::wanted, std::memory_order_acquire) == State::free;
        is_late = !taken &&
                  ::syscall(SYS_futex, &state_, FUTEX_WAIT_BITSET_PRIVATE, State::wanted, &deadline,
                            nullptr, FUTEX_BITSET_MATCH_ANY) != 0 &&
                  errno == ETIMEDOUT;
    }
    --waiters_;
    if (taken) {
        enter();
    }
    return taken;
}

bool EngineLock::lock_from_hook() {
    if (is_held_by_this_thread()) {
        return false;
    }
    ++waiters_;
    bool taken = try_lock();
    for (const auto give_up = steady_clock::now() + 1s; !taken && steady_clock::now() < give_up;) {
        sched_yield();
        taken = try_lock();
    }
    --waiters_;
    return taken;
}

void EngineLock::give_way() const {
    if (waiters_ > 0) {
        for (const auto give_up = steady_clock::now() + 200us;
             waiters_ > 0 && steady_clock::now() < give_up;) {
            sched_yield();
        }
    }
}

}  // namespace urxe
