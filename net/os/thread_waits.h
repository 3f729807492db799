// What each of the program's threads is blocked in, as /proc shows it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

namespace urxe {

struct ThreadWait {
    enum class Kind : std::uint8_t {
        unknown,
        running,
        input,   // read, poll, select, epoll_wait and their like
        timer,   // a sleep
        futex,   // a lock, a condition variable, a semaphore, or another thread's end
        signal,  // pause and its like
        child,   // wait and its like
        other,
    };

    std::int32_t thread = 0;
    Kind kind = Kind::unknown;
    bool has_timeout = false;
    std::vector<std::int32_t> descriptors;  // with an epoll descriptor's members in its place
    std::string awaited_call;               // see `expect_wait`
};

// The main thread comes first, and urxe's own are left out. Without /proc there are none.
std::vector<ThreadWait> find_thread_waits();

// If this thread next sleeps on a futex within these bytes, it waits for another to make `call`,
// which is a literal.
void expect_wait(std::uintptr_t address, std::size_t size, const char* call) noexcept;

}  // namespace urxe
