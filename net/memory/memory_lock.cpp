#include "net/memory/memory_lock.h"

#include "net/os/this_thread.h"

#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <memory>
#include <mutex>

namespace urxe {
namespace {

struct LockState {
    std::mutex mutex;
    std::atomic<const void*> holder = nullptr;
    unsigned depth = 0;
    std::atomic<std::uint64_t> version = 0;  // odd while the lock is held
    std::atomic<pid_t> process = 0;
};
constinit LockState lock_state;

void claim_lock_state() {
    std::construct_at(&lock_state)->process = getpid();
}

[[gnu::constructor]] void initialise_lock_state() {
    claim_lock_state();
    pthread_atfork(nullptr, nullptr, claim_lock_state);
}

bool is_held_by_this_thread() {
    return lock_state.holder.load(std::memory_order_relaxed) == this_thread();
}

}  // namespace

MemoryLock::MemoryLock() {
    if (!is_held_by_this_thread()) {
        lock_state.mutex.lock();
        lock_state.holder = this_thread();
        ++lock_state.version;
    }
    ++lock_state.depth;
}

MemoryLock::~MemoryLock() {
    if (--lock_state.depth == 0) {
        ++lock_state.version;
        lock_state.holder = nullptr;
        lock_state.mutex.unlock();
    }
}

bool MemoryLock::is_program_calling() {
    return !is_held_by_this_thread() && lock_state.process == getpid();
}

std::uint64_t MemoryLock::version() {
    return lock_state.version.load(std::memory_order_acquire);
}

bool MemoryLock::is_untouched_since(std::uint64_t version) {
    return version % 2 == 0 && version == MemoryLock::version();
}

}  // namespace urxe
