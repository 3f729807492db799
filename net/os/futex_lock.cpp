#include "net/os/futex_lock.h"

namespace urxe {
namespace {

void cpu_relax() {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    asm volatile("isb");
#endif
}

}  // namespace

bool FutexLock::try_lock_for(Duration time) {
    return try_lock() || wait_for_lock(std::chrono::steady_clock::now() + time);
}

bool FutexLock::wait_for_lock(Time deadline) {
    // Most holders are done within a microsecond or two, and a sleep costs ten.
    constexpr unsigned spins = 100;
    ++waiters_;
    bool taken = false;
    for (unsigned spin = 0; spin < spins && !taken; ++spin) {
        cpu_relax();
        taken = state_.load(std::memory_order_relaxed) == free && try_lock();
    }
    while (!taken) {
        taken = state_.exchange(has_sleepers, std::memory_order_acquire) == free;
        if (taken) {
            enter();
        } else if (deadline != never && std::chrono::steady_clock::now() >= deadline) {
            break;
        } else {
            futex_wait(state_, has_sleepers, FutexScope::process, deadline);
        }
    }
    --waiters_;
    return taken;
}

void FutexLock::wake_sleeper() {
    futex_wake(state_, FutexScope::process, 1);
}

}  // namespace urxe
