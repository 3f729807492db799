#include "net/engine/sleeper.h"

namespace urxe {

Sleeper::~Sleeper() {
    is_stopping_ = true;
    page_.wake();
    relay_.join();
}

Status Sleeper::start(bool has_rings, bool has_sockets) {
    has_rings_ = has_rings;
    if (!has_sockets) {
        return {};
    }
    descriptors_.reserve(1);
    URXE_TRY(doorbell_.open());
    return has_rings ? relay_.start("urxe-knocks",
                                    [this, seen = page_.wakeups.load()] { relay_knocks(seen); })
                     : Status();
}

void Sleeper::relay_knocks(std::uint32_t seen) {
    while (!is_stopping_) {
        futex_wait(page_.wakeups, seen, FutexScope::shared);
        seen = page_.wakeups;
        doorbell_.ring();
    }
}

void Sleeper::prepare() {
    wakeups_ = page_.wakeups;
    descriptors_.clear();
}

bool Sleeper::sleep_until(Time deadline) {
    bool can_sleep = true;
    if (doorbell_.is_open()) {
        can_sleep = doorbell_.wait(descriptors_, deadline);
    } else {
        futex_wait(page_.wakeups, wakeups_, FutexScope::shared, deadline);
    }
    ignore_knocks();
    return can_sleep;
}

// Without a needless store, since a poller reads that line.
void Sleeper::ignore_knocks() {
    if (page_.is_asleep.load(std::memory_order_relaxed) != 0) {
        page_.is_asleep.store(0, std::memory_order_relaxed);
    }
}

void Sleeper::wake() {
    if (doorbell_.is_open()) {
        doorbell_.ring();
    } else {
        page_.wake();
    }
}

}  // namespace urxe
