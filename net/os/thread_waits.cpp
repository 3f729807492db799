#include "net/os/thread_waits.h"

#include "net/os/fd.h"
#include "net/os/files.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cinttypes>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <set>
#include <span>
#include <string_view>

namespace urxe {
namespace {

constexpr std::uint64_t most_polled_descriptors = 65536;

// Without a lock, so that a fork finds none held. Threads that share a place overwrite each other,
// and the wait of one is then a plain futex.
struct ExpectedWait {
    std::atomic<std::int32_t> thread;
    std::atomic<std::uintptr_t> begin;
    std::atomic<std::uintptr_t> end;
    std::atomic<const char*> call;
};

ExpectedWait& expected_wait_of(std::int32_t thread) {
    static std::array<ExpectedWait, 64> places;
    return places[static_cast<std::size_t>(thread) % places.size()];
}

std::string call_awaited_at(std::int32_t thread, std::uint64_t futex) {
    const ExpectedWait& expected = expected_wait_of(thread);
    const bool matches =
        expected.thread == thread && futex >= expected.begin && futex < expected.end;
    return matches ? expected.call.load() : "";
}

// The arguments point into a stack that may change at any moment, so the kernel does the reading.
template <class T>
std::vector<T> read_own_memory(std::uint64_t address, std::size_t count) {
    std::vector<T> values(count);
    const Fd memory(::open("/proc/thread-self/mem", O_RDONLY | O_CLOEXEC));
    const ssize_t size = ::pread(memory.get(), values.data(), std::span(values).size_bytes(),
                                 static_cast<off_t>(address));
    values.resize(size > 0 ? static_cast<std::size_t>(size) / sizeof(T) : 0);
    return values;
}

std::vector<int> descriptors_of_poll(std::uint64_t entries, std::uint64_t count) {
    std::vector<int> descriptors;
    for (const pollfd& entry :
         read_own_memory<pollfd>(entries, std::min(count, most_polled_descriptors))) {
        if (entry.fd >= 0) {
            descriptors.push_back(entry.fd);
        }
    }
    return descriptors;
}

std::vector<int> descriptors_of_select(std::uint64_t count, std::uint64_t readable) {
    count = std::min<std::uint64_t>(static_cast<std::uint32_t>(count), most_polled_descriptors);
    const auto words = read_own_memory<std::uint64_t>(readable, (count + 63) / 64);
    std::vector<int> descriptors;
    for (std::size_t fd = 0; fd < count && fd / 64 < words.size(); ++fd) {
        if (((words[fd / 64] >> (fd % 64)) & 1) != 0) {
            descriptors.push_back(static_cast<int>(fd));
        }
    }
    return descriptors;
}

class WaitReader {
public:
    ThreadWait read(std::int32_t thread) {
        const std::string text =
            read_file(fmt::format("/proc/self/task/{}/syscall", thread)).value_or("");
        ThreadWait wait{.thread = thread};
        long number = 0;
        Arguments arguments{};
        if (thread == ::gettid() || text.starts_with("running") || text.starts_with("-1")) {
            wait.kind = ThreadWait::Kind::running;
        } else if (std::sscanf(text.c_str(),
                               "%ld %" SCNx64 " %" SCNx64 " %" SCNx64 " %" SCNx64 " %" SCNx64,
                               &number, &arguments[0], &arguments[1], &arguments[2], &arguments[3],
                               &arguments[4]) == 6) {
            interpret(number, arguments, wait);
        }
        return wait;
    }

private:
    using Arguments = std::array<std::uint64_t, 5>;

    void interpret(long number, const Arguments& arguments, ThreadWait& wait) {
        using Kind = ThreadWait::Kind;
        const auto integer = [&](std::size_t nth) { return static_cast<int>(arguments[nth]); };
        const auto await_input = [&](std::vector<int> descriptors, bool has_timeout) {
            wait.descriptors = with_epoll_members(std::move(descriptors));
            wait.has_timeout = has_timeout;
            wait.kind = !wait.descriptors.empty() ? Kind::input
                        : has_timeout             ? Kind::timer
                                                  : Kind::signal;
        };
        switch (number) {
            case SYS_read:
            case SYS_readv:
            case SYS_recvfrom:
            case SYS_recvmsg:
            case SYS_accept:
            case SYS_accept4: return await_input({integer(0)}, false);
#ifdef SYS_poll  // only older architectures have these
            case SYS_poll:
                return await_input(descriptors_of_poll(arguments[0], arguments[1]),
                                   integer(2) >= 0);
            case SYS_pause: wait.kind = Kind::signal; return;
            case SYS_epoll_wait:
#endif
            case SYS_epoll_pwait: return await_input({integer(0)}, integer(3) >= 0);
            case SYS_epoll_pwait2: return await_input({integer(0)}, arguments[3] != 0);
            case SYS_ppoll:
                return await_input(descriptors_of_poll(arguments[0], arguments[1]),
                                   arguments[2] != 0);
#ifdef SYS_select
            case SYS_select:
#endif
            case SYS_pselect6:
                return await_input(descriptors_of_select(arguments[0], arguments[1]),
                                   arguments[4] != 0);
            case SYS_futex:
                wait.kind = Kind::futex;
                wait.has_timeout = arguments[3] != 0;
                wait.awaited_call = call_awaited_at(wait.thread, arguments[0]);
                return;
            case SYS_nanosleep:
            case SYS_clock_nanosleep: wait.kind = Kind::timer; return;
            case SYS_rt_sigsuspend:
            case SYS_rt_sigtimedwait: wait.kind = Kind::signal; return;
            case SYS_wait4:
            case SYS_waitid: wait.kind = Kind::child; return;
            case SYS_sched_yield: wait.kind = Kind::running; return;
            // A timed wait that a stop has interrupted. Its kind is lost.
            case SYS_restart_syscall: return;
            default: wait.kind = Kind::other;
        }
    }

    std::vector<std::int32_t> with_epoll_members(std::vector<int> pending) {
        std::set<int> seen;
        std::set<int> plain;
        while (!pending.empty()) {
            const int fd = pending.back();
            pending.pop_back();
            if (!seen.insert(fd).second) {
                continue;
            }
            const std::vector<int>& members = epoll_members(fd);
            pending.insert(pending.end(), members.begin(), members.end());
            if (members.empty()) {
                plain.insert(fd);
            }
        }
        return {plain.begin(), plain.end()};
    }

    // None for any other descriptor.
    const std::vector<int>& epoll_members(int fd) {
        constexpr std::string_view key = "tfd:";
        const auto [entry, is_new] = epoll_members_.try_emplace(fd);
        if (is_new) {
            const std::string text =
                read_file(fmt::format("/proc/thread-self/fdinfo/{}", fd)).value_or("");
            for (auto at = text.find(key); at != std::string::npos; at = text.find(key, at + 1)) {
                entry->second.push_back(std::atoi(&text[at + key.size()]));
            }
        }
        return entry->second;
    }

    std::map<int, std::vector<int>> epoll_members_;
};

bool is_background_thread(std::int32_t thread) {
    return thread != ::getpid() && read_file(fmt::format("/proc/self/task/{}/comm", thread))
                                       .value_or("")
                                       .starts_with("urxe-");
}

// The first thread stays listed after its `pthread_exit`.
bool is_ended_main_thread(std::int32_t thread) {
    return thread == ::getpid() &&
           read_file("/proc/self/status").value_or("").find("\nState:\tZ") != std::string::npos;
}

}  // namespace

std::vector<ThreadWait> find_thread_waits() {
    WaitReader reader;
    std::vector<ThreadWait> waits;
    for (const std::string& name : list_directory("/proc/self/task")) {
        if (const std::int32_t thread = std::atoi(name.c_str());
            !is_background_thread(thread) && !is_ended_main_thread(thread)) {
            waits.push_back(reader.read(thread));
        }
    }
    return waits;
}

void expect_wait(std::uintptr_t address, std::size_t size, const char* call) noexcept {
    const std::int32_t thread = ::gettid();
    ExpectedWait& expected = expected_wait_of(thread);
    expected.call = call;
    expected.begin = address;
    expected.end = address + size;
    expected.thread = thread;
}

}  // namespace urxe
