// How the thread that drives a shard sleeps, and how it is woken.
#pragma once

#include "net/os/background_thread.h"
#include "net/os/doorbell.h"
#include "net/os/futex_lock.h"
#include "net/shm/layout.h"

#include <vector>

namespace urxe {

// Peers knock on a futex, which costs no descriptor. But no system call waits for a futex and for
// sockets. So a shard with sockets sleeps in `ppoll`, and if it has rings too, a second thread
// turns knocks into rings of its doorbell.
class Sleeper {
public:
    explicit Sleeper(shm::ShardPage& page) : page_(page) {}
    Sleeper(const Sleeper&) = delete;
    Sleeper& operator=(const Sleeper&) = delete;
    ~Sleeper();

    Status start(bool has_rings, bool has_sockets);

    // Held from `prepare` to the end of the sleep, which only one thread at a time can have.
    FutexLock& sleep_lock() { return sleep_lock_; }

    // Begins a sleep: from here on no `wake` is missed.
    void prepare();
    // The sockets that end this sleep.
    std::vector<pollfd>& descriptors() { return descriptors_; }
    // Has knocks end it too.
    void listen_for_knocks() { page_.is_asleep = has_rings_ ? 1 : 0; }
    void ignore_knocks();
    // False if the program has closed the doorbell.
    [[nodiscard]] bool sleep_until(Time deadline);

    void wake();

    // For the shard's thread while it stands by, away from the links. `rest_until` returns at once
    // if there was a `rouse` since `rousings` gave `seen`.
    [[nodiscard]] std::uint32_t rousings() const { return rousings_; }
    void rest_until(Time deadline, std::uint32_t seen) const {
        futex_wait(rousings_, seen, FutexScope::process, deadline);
    }
    void rouse() {
        ++rousings_;
        futex_wake(rousings_, FutexScope::process);
    }

    // In a forked child, where no thread of the shard exists.
    void abandon() { doorbell_.close(); }

private:
    void relay_knocks(std::uint32_t seen);

    shm::ShardPage& page_;
    FutexLock sleep_lock_;
    FutexWord rousings_ = 0;
    bool has_rings_ = false;
    std::uint32_t wakeups_ = 0;  // when the sleep began
    Doorbell doorbell_;
    std::vector<pollfd> descriptors_;
    std::atomic<bool> is_stopping_ = false;
    BackgroundThread relay_;
};

}  // namespace urxe
