#include "net/engine/yielder.h"

#include <sched.h>

namespace urxe {

using namespace std::chrono_literals;

void Yielder::look() {
    const Time now = std::chrono::steady_clock::now();
    if (const Time since = std::min(spinning_since_.load(), now); now - since < patience_.load()) {
        spinning_since_.store(since, std::memory_order_relaxed);
        return;
    }
    sched_yield();
    const Time back = std::chrono::steady_clock::now();
    spinning_since_ = back;
    if (const Duration away = back - now; away < 2us) {
        patience_ = 20us;  // nobody
    } else if (away < 1ms) {
        patience_ = 0us;  // another poller, perhaps the very peer
    } else {
        patience_ = 50us;  // a program that keeps the core for a whole time slice
    }
}

}  // namespace urxe
