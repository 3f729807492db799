#include "net/os/background_thread.h"

#include "net/os/capabilities.h"

#include <dlfcn.h>
#include <pthread.h>

#include <atomic>
#include <csignal>
#include <cstring>

// Null unless the program runs under LeakSanitizer.
// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl*,readability-identifier-naming)
extern "C" [[gnu::weak, gnu::visibility("default")]] void __lsan_disable();
extern "C" [[gnu::weak, gnu::visibility("default")]] void __lsan_enable();
// NOLINTEND(bugprone-reserved-identifier,cert-dcl*,readability-identifier-naming)

namespace urxe {
namespace {

// Only a thread's stack points at its state, so in a forked child that looks like a leak.
class LeakCheckPaused {
public:
    LeakCheckPaused() {
        if (__lsan_disable != nullptr) {
            __lsan_disable();
        }
    }
    LeakCheckPaused(const LeakCheckPaused&) = delete;
    LeakCheckPaused& operator=(const LeakCheckPaused&) = delete;
    ~LeakCheckPaused() {
        if (__lsan_enable != nullptr) {
            __lsan_enable();
        }
    }
};

// glibc calls `exit` in the thread that brings this count to zero. It exports it for debuggers.
void add_to_thread_count(int change) {
    static auto* const count = static_cast<unsigned*>(dlsym(RTLD_DEFAULT, "__nptl_nthreads"));
    if (count != nullptr) {
        std::atomic_ref(*count) += static_cast<unsigned>(change);
    }
}

// Where either is not allowed, the thread keeps its maker's.
void set_free(pthread_t thread) {
    const sched_param ordinary{};
    pthread_setschedparam(thread, SCHED_OTHER, &ordinary);
    cpu_set_t all;
    std::memset(&all, 0xff, sizeof all);
    pthread_setaffinity_np(thread, sizeof all, &all);
}

}  // namespace

Status BackgroundThread::start(const char* name, std::function<void()> body) {
    sigset_t all{};
    sigset_t before{};
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    try {
        const LeakCheckPaused paused;
        thread_ = std::thread([name, body = std::move(body)] {
            pthread_setname_np(pthread_self(), name);
            body();
            stop_following();
            add_to_thread_count(1);
        });
        add_to_thread_count(-1);
        add_follower(thread_.native_handle());
        set_free(thread_.native_handle());
    } catch (const std::exception& error) {
        pthread_sigmask(SIG_SETMASK, &before, nullptr);
        return fail(EAGAIN, "cannot start the thread {}: {}", name, error.what());
    }
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
    return {};
}

}  // namespace urxe
