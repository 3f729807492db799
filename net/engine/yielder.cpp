#include "net/engine/yielder.h"

#include <sched.h>

namespace urxe {

using namespace std::chrono_literals;

void Yielder::look() {
    const Time now = std::chrono::steady_clock::now();
    spinning_since_ = std::min(spinning_since_, now);
    if (now - spinning_since_ < patience_) {
        return;
    }
    sched_yield();
    spinning_since_ = std::chrono::steady_clock::now();
    if (const Duration away = spinning_since_ - now; away < 2us) {
        patience_ = 20us;  // nobody
    } else if (away < 1ms) {
        patience_ = 0us;  // another poller, perhaps the very peer
    } else {
        patience_ = 50us;  // a program that keeps the core for a whole time slice
    }
}

}  // namespace urxe
