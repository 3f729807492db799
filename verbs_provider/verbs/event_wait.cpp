// A reader of a completion channel that drives the device while it waits.
#include "net/engine/engine.h"
#include "net/os/event_signal.h"
#include "net/os/signals.h"
#include "verbs_provider/verbs/event_queue.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

namespace urxe::provider {

void EventQueue::set_engine(std::weak_ptr<Engine> engine) {
    const std::scoped_lock lock(mutex_);
    engine_ = std::move(engine);
}

bool EventQueue::may_drive() {
    if (!arm_history_.usual_shard()) {
        return false;
    }
    if (const std::scoped_lock lock(mutex_); !events_.empty() || waiter_ != nullptr) {
        return false;
    }
    // Linux gives a process's signals to its main thread, but to any other while that blocks them.
    return !program_has_several_threads() || ::gettid() != ::getpid();
}

// A handler may call verbs, or jump out of the read. So signals wait until the engine is left.
EventQueue::WaitEnd EventQueue::drive_until_event(int fd, std::span<std::byte> buffer) {
    const std::optional<std::size_t> shard = arm_history_.usual_shard();
    if (!shard || (::fcntl(fd, F_GETFL) & O_NONBLOCK) != 0 || !is_event_signal(fd)) {
        return WaitEnd::no_event;
    }
    const SignalsBlocked signals;
    const CancellationDeferred deferred;
    Waiter waiter{.shard = *shard, .thread = this_thread()};
    std::unique_lock lock(mutex_);
    waiter.engine = engine_.lock();
    if (!waiter.engine || !events_.empty() || waiter_ != nullptr) {
        return WaitEnd::no_event;
    }
    waiter_ = &waiter;
    lock.unlock();
    waiter.engine->wait(waiter.shard, arm_history_, waiter.has_record);
    lock.lock();
    waiter_ = nullptr;
    if (!waiter.has_record) {
        if (signals.would_have_interrupted()) {
            return WaitEnd::interrupted;
        }
        return std::ranges::count(descriptors_, fd) == 0 ? WaitEnd::closed : WaitEnd::no_event;
    }
    std::memcpy(buffer.data(), &waiter.record, record_size_);
    return WaitEnd::event;
}

// Needs the lock.
bool EventQueue::give_to_waiter(const Record& record) {
    if (waiter_ == nullptr || waiter_->has_record) {
        return false;
    }
    waiter_->record = record;
    waiter_->has_record = true;
    if (waiter_->thread != this_thread()) {
        waiter_->engine->wake_waiter(waiter_->shard);
    }
    return true;
}

}  // namespace urxe::provider
