#include "net/os/capabilities.h"

#include "net/os/errno_kept.h"

#include <linux/capability.h>
#include <linux/securebits.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <csignal>
#include <cstdint>

namespace urxe {
namespace {

// glibc's own, by which it has the other threads make the call. No thread blocks it, no program
// uses it, and it is queued in order. glibc sends it with SI_TKILL, and urxe with SI_QUEUE.
constexpr int setxid_signal = __SIGRTMIN + 1;

using SignalHandler = void (*)(int, siginfo_t*, void*);
constinit std::atomic<SignalHandler> glibc_handler = nullptr;
constinit std::array<std::atomic<pid_t>, 1024> own_threads{};

[[gnu::constructor]] void forget_own_threads_in_children() {
    pthread_atfork(nullptr, nullptr, [] { std::ranges::fill(own_threads, 0); });
}

void replace_own_thread(pid_t former, pid_t thread) {
    for (std::atomic<pid_t>& slot : own_threads) {
        if (pid_t expected = former; slot.compare_exchange_strong(expected, thread)) {
            return;
        }
    }
}

void copy_capabilities_of(pid_t thread, bool keeps_capabilities) {
    __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, thread};
    std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> sets{};
    if (::syscall(SYS_capget, &header, sets.data()) == 0) {
        header.pid = 0;
        sets[0].inheritable = sets[1].inheritable = 0;
        ::syscall(SYS_capset, &header, sets.data());
        ::prctl(PR_SET_KEEPCAPS, keeps_capabilities ? 1L : 0L);
    }
}

void on_setxid_signal(int number, siginfo_t* info, void* context) {
    if (info->si_code != SI_QUEUE) {
        glibc_handler.load()(number, info, context);
        return;
    }
    const ErrnoKept errno_kept;
    copy_capabilities_of(info->si_pid, info->si_value.sival_int != 0);
}

// By number, since glibc's `sigaction` refuses this signal.
bool share_setxid_signal() {
    struct {
        SignalHandler handler;
        std::array<std::uint64_t, 3> flags_restorer_and_mask;
    } action{};
    constexpr std::size_t mask_size = sizeof(std::uint64_t);
    if (::syscall(SYS_rt_sigaction, setxid_signal, nullptr, &action, mask_size) != 0 ||
        action.handler == nullptr) {
        return false;
    }
    if (action.handler == on_setxid_signal) {
        return true;
    }
    glibc_handler = action.handler;
    action.handler = on_setxid_signal;
    return ::syscall(SYS_rt_sigaction, setxid_signal, &action, nullptr, mask_size) == 0;
}

}  // namespace

// The kernel's number for a thread's clock is made from its id, which glibc does not tell
// otherwise.
void register_own_thread(pthread_t thread) {
    if (clockid_t clock = 0; pthread_getcpuclockid(thread, &clock) == 0) {
        replace_own_thread(0, ~(clock >> 3));
    }
}

void unregister_own_thread() {
    replace_own_thread(gettid(), 0);
}

void copy_capabilities_to_own_threads() {
    const ErrnoKept errno_kept;
    siginfo_t info{};
    info.si_code = SI_QUEUE;
    info.si_pid = gettid();
    info.si_value.sival_int =
        ::prctl(PR_GET_SECUREBITS) & (SECBIT_KEEP_CAPS | SECBIT_NO_SETUID_FIXUP);
    for (const std::atomic<pid_t>& slot : own_threads) {
        if (const pid_t thread = slot; thread != 0 && share_setxid_signal()) {
            ::syscall(SYS_rt_tgsigqueueinfo, getpid(), thread, setxid_signal, &info);
        }
    }
}

}  // namespace urxe
