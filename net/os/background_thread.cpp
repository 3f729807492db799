#include "net/os/background_thread.h"

#include "net/os/capabilities.h"
#include "net/os/signals.h"

#include <dlfcn.h>
#include <pthread.h>

#include <atomic>
#include <cstring>
#include <system_error>
#include <utility>

namespace urxe {
namespace {

// glibc calls `exit` in the thread that brings this count to zero. It exports it for debuggers.
unsigned* thread_count() {
    static auto* const count = static_cast<unsigned*>(dlsym(RTLD_DEFAULT, "__nptl_nthreads"));
    return count;
}

void add_to_thread_count(int change) {
    if (thread_count() != nullptr) {
        std::atomic_ref(*thread_count()) += static_cast<unsigned>(change);
    }
}

// SCHED_OTHER, on any processor. Where either is not allowed, the thread keeps its maker's.
void reset_scheduling(pthread_t thread) {
    const sched_param ordinary{};
    pthread_setschedparam(thread, SCHED_OTHER, &ordinary);
    cpu_set_t all;
    std::memset(&all, 0xff, sizeof all);
    pthread_setaffinity_np(thread, sizeof all, &all);
}

}  // namespace

// It waits for the thread to begin. A sanitizer allocates memory before that, under locks that a
// fork would leave taken in the child.
Status BackgroundThread::start(const char* name, std::function<void()> body) {
    name_ = name;
    body_ = std::move(body);
    pthread_t thread{};
    const int error = [&] {
        const SignalsBlocked for_the_new_thread;
        return pthread_create(&thread, nullptr, run, this);
    }();
    if (error != 0) {
        return fail(EAGAIN, "cannot start the thread {}: {}", name,
                    std::generic_category().message(error));
    }
    thread_ = thread;
    add_to_thread_count(-1);
    register_own_thread(thread);
    reset_scheduling(thread);
    while (has_begun_ == 0) {
        futex_wait(has_begun_, 0, FutexScope::process);
    }
    return {};
}

void* BackgroundThread::run(void* self) {
    auto& thread = *static_cast<BackgroundThread*>(self);
    pthread_setname_np(pthread_self(), thread.name_);
    thread.has_begun_ = 1;
    futex_wake(thread.has_begun_, FutexScope::process);
    thread.body_();
    unregister_own_thread();
    add_to_thread_count(1);
    return nullptr;
}

bool program_has_several_threads() {
    return thread_count() == nullptr || std::atomic_ref(*thread_count()) > 1;
}

void BackgroundThread::join() {
    if (thread_) {
        pthread_join(*std::exchange(thread_, std::nullopt), nullptr);
    }
}

}  // namespace urxe
