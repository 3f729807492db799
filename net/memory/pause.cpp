#include "net/memory/pause.h"

#include "net/os/cancellation.h"

#include <pthread.h>

#include <memory>
#include <mutex>
#include <thread>

namespace urxe {
namespace {

// Waits are counted, not timed, so that a stop of the whole process uses up none of them.
constexpr std::chrono::milliseconds one_wait{10};
constexpr unsigned most_waits = 200;

struct Members {
    std::mutex mutex;  // held for the whole of a pause
    Pause::Member* first = nullptr;
};
constinit Members members;

}  // namespace

void Pause::Member::join() {
    [[maybe_unused]] static const int registered =
        pthread_atfork(nullptr, nullptr, [] { std::construct_at(&members); });
    const std::lock_guard guard(members.mutex);
    Member** end = &members.first;
    while (*end != nullptr) {
        end = &(*end)->next_;
    }
    *end = this;
}

Pause::Member::~Member() {
    const std::lock_guard guard(members.mutex);
    for (Member** link = &members.first; *link != nullptr; link = &(*link)->next_) {
        if (*link == this) {
            *link = next_;
            break;
        }
    }
}

Pause::Pause() {
    members.mutex.lock();
    while (!take_members()) {
        release_members();
        members.mutex.unlock();
        // Whoever holds the member may be waiting for the list.
        const CancellationDeferred deferred;
        std::this_thread::sleep_for(std::chrono::microseconds(50));
        members.mutex.lock();
    }
}

Pause::~Pause() {
    release_members();
    for (Member* member = members.first; member != nullptr; member = member->next_) {
        member->refusals_ = 0;
    }
    members.mutex.unlock();
}

bool Pause::take_members() {
    for (Member* member = members.first; member != nullptr; member = member->next_) {
        if (member->is_held_by_this_thread_(member->lock_)) {
            continue;
        }
        member->is_taken_ = member->try_lock_for_(member->lock_, one_wait);
        member->refusals_ = member->is_taken_ ? 0 : member->refusals_ + 1;
        if (!member->is_taken_ && member->refusals_ < most_waits) {
            return false;
        }
    }
    return true;
}

void Pause::release_members() {
    for (Member* member = members.first; member != nullptr; member = member->next_) {
        if (member->is_taken_) {
            member->is_taken_ = false;
            member->unlock_(member->lock_);
        }
    }
}

}  // namespace urxe
