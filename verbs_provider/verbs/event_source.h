// One handle's events on one queue. As with the kernel, destroying the handle takes back those that
// are unread, and waits for the acknowledgement of the others: they hold a pointer to it.
#pragma once

#include "verbs_provider/verbs/event_queue.h"

#include <pthread.h>

#include <cstdint>

namespace urxe::provider {

class Handle;

// Where libibverbs counts a handle's acknowledgements.
struct Acknowledgements {
    pthread_mutex_t& mutex;
    pthread_cond_t& changed;
    const std::uint32_t& count;
    const char* verb;  // that gives one
};

class EventSource {
public:
    // `element` is the structure that the program knows. Without a queue there are no events.
    EventSource(EventQueue* queue, const void* element);
    EventSource(const EventSource&) = delete;
    EventSource& operator=(const EventSource&) = delete;
    ~EventSource() { silence(); }

    // Calls of these two on one source must not overlap.
    void raise(std::uint32_t type, Postponed* postponed = nullptr);
    void silence();

    // Nor must these overlap with them.
    [[nodiscard]] const EventQueue* queue() const { return queue_; }
    [[nodiscard]] std::uint32_t raised() const { return raised_; }
    [[nodiscard]] std::uint32_t unread() const {
        return queue_ != nullptr ? queue_->count(unread_) : 0;
    }

    // For `Handle::await_acknowledgements`.
    [[nodiscard]] bool await(const Handle& handle, const Acknowledgements& acknowledgements) const;

private:
    EventQueue* queue_;
    std::uint64_t element_;
    EventQueue::Unread unread_;
    std::uint32_t raised_ = 0;
};

}  // namespace urxe::provider
