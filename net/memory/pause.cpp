#include "net/memory/pause.h"

#include "net/os/cancellation.h"
#include "net/os/this_thread.h"

#include <pthread.h>

#include <algorithm>
#include <array>
#include <memory>
#include <mutex>
#include <thread>

namespace urxe {
namespace {

// Waits are counted, not timed, so that a stop of the whole process uses up none of them.
constexpr std::chrono::milliseconds one_wait{2};
constexpr unsigned most_waits = 2000;

// Has the pointer of a thread that is in the allocator, or 0.
struct alignas(64) AllocatorSlot {
    static constexpr std::uintptr_t detained = 1;
    std::atomic<std::uintptr_t> thread = 0;
};

struct Members {
    std::mutex mutex;  // held for the whole of a pause
    Pause::Member* first = nullptr;
    std::array<AllocatorSlot, 61> slots;
};
constinit Members members;

std::uintptr_t calling_thread() {
    return reinterpret_cast<std::uintptr_t>(this_thread());
}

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

bool Pause::Member::keep_holder_in_allocator() {
    const void* holder = holder_(lock_);
    const auto thread = reinterpret_cast<std::uintptr_t>(holder);
    const bool is_detained =
        thread != 0 && std::ranges::any_of(members.slots, [=](AllocatorSlot& slot) {
            std::uintptr_t found = thread;
            return slot.thread.compare_exchange_strong(found, thread | AllocatorSlot::detained) ||
                   found == (thread | AllocatorSlot::detained);
        });
    return is_detained && holder_(lock_) == holder;
}

// A thread that finds no slot is waited for like any other.
Pause::InAllocator::InAllocator() {
    const std::uintptr_t thread = calling_thread();
    for (std::size_t step = 0; slot_ == nullptr && step < members.slots.size(); ++step) {
        auto& slot = members.slots[(thread + step) % members.slots.size()].thread;
        if (std::uintptr_t nobody = 0; slot.compare_exchange_strong(nobody, thread)) {
            slot_ = &slot;
        }
    }
}

Pause::InAllocator::~InAllocator() {
    if (std::uintptr_t thread = calling_thread();
        slot_ != nullptr && !slot_->compare_exchange_strong(thread, 0)) {
        const std::lock_guard guard(members.mutex);
        *slot_ = 0;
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
        member->timeouts_ = 0;
    }
    members.mutex.unlock();
}

bool Pause::take_members() {
    for (Member* member = members.first; member != nullptr; member = member->next_) {
        if (member->holder_(member->lock_) == this_thread() ||
            (member->timeouts_ > 0 && member->keep_holder_in_allocator())) {
            continue;
        }
        member->is_taken_ = member->try_lock_for_(member->lock_, one_wait);
        member->timeouts_ = member->is_taken_ ? 0 : member->timeouts_ + 1;
        if (!member->is_taken_ && member->timeouts_ < most_waits) {
            return false;
        }
    }
    return true;
}

void Pause::release_members() {
    for (AllocatorSlot& slot : members.slots) {
        if ((slot.thread & AllocatorSlot::detained) != 0) {
            slot.thread &= ~AllocatorSlot::detained;
        }
    }
    for (Member* member = members.first; member != nullptr; member = member->next_) {
        if (member->is_taken_) {
            member->is_taken_ = false;
            member->unlock_(member->lock_);
        }
    }
}

}  // namespace urxe
