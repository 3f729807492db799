#include "net/engine/engine_lock.h"

#include <sched.h>

#include <chrono>

namespace urxe {

using namespace std::chrono_literals;
using std::chrono::steady_clock;

bool EngineLock::lock_from_hook() {
    if (pthread_equal(owner_.load(std::memory_order_relaxed), pthread_self()) != 0) {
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
