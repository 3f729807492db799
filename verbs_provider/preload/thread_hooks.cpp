// The stack of a thread that ends, perhaps while a part of it is registered. glibc drops it, or
// hands it to the next thread, by calls that no hook sees.
#include "verbs_provider/preload/libc.h"
#include "verbs_provider/preload/memory_hooks.h"

#include <pthread.h>
#include <sys/syscall.h>
#include <threads.h>

#include <array>

namespace urxe::preload {
namespace {

// What a new thread is to run. It does not come from malloc, since a thread that calls `free` gets
// an arena of its own.
struct Start {
    std::atomic<bool> is_taken;
    void (*routine)();
    void* argument;
};
std::array<Start, 256> starts;

Start& take_start() {
    while (true) {
        for (Start& start : starts) {
            if (!start.is_taken.exchange(true)) {
                return start;
            }
        }
        const timespec moment{0, 100'000};
        next.syscall(SYS_nanosleep, &moment, nullptr);
    }
}

pthread_key_t ending_key;
bool has_ending_key = false;
char first_round;
char second_round;

// It waits a round for the destructors of other keys, which may still use their regions.
void on_thread_end(void* round) {
    if (round == &first_round) {
        ::pthread_setspecific(ending_key, &second_round);
        return;
    }
    const MemoryWatcher* watcher = memory_watcher.load(std::memory_order_acquire);
    pthread_attr_t attributes;
    if (watcher != nullptr && ::pthread_getattr_np(::pthread_self(), &attributes) == 0) {
        void* stack = nullptr;
        std::size_t size = 0;
        ::pthread_attr_getstack(&attributes, &stack, &size);
        ::pthread_attr_destroy(&attributes);
        watcher->before_losing(stack, size);
    }
}

void prepare_for_threads() {
    has_ending_key = ::pthread_key_create(&ending_key, on_thread_end) == 0;
    ::pthread_atfork(nullptr, nullptr, [] {
        for (Start& start : starts) {
            start.is_taken = false;
        }
    });
}

template <class Result>
Result run_thread(void* given) {
    Start& start = *static_cast<Start*>(given);
    const auto routine = reinterpret_cast<Result (*)(void*)>(start.routine);
    void* argument = start.argument;
    start.is_taken = false;
    if (has_ending_key) {
        ::pthread_setspecific(ending_key, &first_round);
    }
    return routine(argument);
}

// `create(routine, argument)` returns 0 if it has made the thread.
template <class Result, class Create>
int create_thread(Result (*routine)(void*), void* argument, Create create) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    ::pthread_once(&once, prepare_for_threads);
    Start& start = take_start();
    start.routine = reinterpret_cast<void (*)()>(routine);
    start.argument = argument;
    const int error = create(run_thread<Result>, &start);
    if (error != 0) {
        start.is_taken = false;
    }
    return error;
}

// Such a stack stays the program's after the thread.
bool has_own_stack(const pthread_attr_t* attributes) {
    void* stack = nullptr;
    std::size_t size = 0;
    return attributes != nullptr && ::pthread_attr_getstack(attributes, &stack, &size) == 0 &&
           reinterpret_cast<std::uintptr_t>(stack) + size != 0 && stack != nullptr;
}

}  // namespace

URXE_HOOK(int, pthread_create,
          (pthread_t * thread, const pthread_attr_t* attributes, void* (*routine)(void*),
           void* argument)) {
    const auto create = [=](void* (*first)(void*), void* given) {
        return next.pthread_create(thread, attributes, first, given);
    };
    return has_own_stack(attributes) ? create(routine, argument)
                                     : create_thread(routine, argument, create);
}

URXE_HOOK(int, thrd_create, (thrd_t * thread, int (*routine)(void*), void* argument)) {
    return create_thread(routine, argument, [=](int (*first)(void*), void* given) {
        return next.thrd_create(thread, first, given);
    });
}

}  // namespace urxe::preload
