#include "verbs_provider/verbs/event_source.h"

#include "net/os/log.h"
#include "net/os/thread_waits.h"
#include "verbs_provider/check/findings.h"
#include "verbs_provider/verbs/binding.h"

#include <fmt/format.h>

#include <ctime>

namespace urxe::provider {
namespace {

// Another thread that is handling the event has finished long before this.
constexpr std::time_t timeout_seconds = 2;

// Gives the number that is still missing.
std::int32_t wait_for(std::uint32_t wanted, const Acknowledgements& given, const timespec* until) {
    const auto missing = [&] { return static_cast<std::int32_t>(wanted - given.count); };
    ::pthread_mutex_lock(&given.mutex);
    for (int error = 0; missing() > 0 && error == 0;) {
        expect_wait(reinterpret_cast<std::uintptr_t>(&given.changed), sizeof given.changed,
                    given.verb);
        error = until != nullptr ? ::pthread_cond_timedwait(&given.changed, &given.mutex, until)
                                 : ::pthread_cond_wait(&given.changed, &given.mutex);
    }
    const std::int32_t result = missing();
    ::pthread_mutex_unlock(&given.mutex);
    return result;
}

}  // namespace

EventSource::EventSource(EventQueue* queue, const void* element)
    : queue_(queue), element_(reinterpret_cast<std::uintptr_t>(element)) {
    if (queue_ != nullptr) {
        queue_->add_source();
    }
}

void EventSource::raise(std::uint32_t type, Postponed* postponed) {
    if (queue_ != nullptr && queue_->push(unread_, {element_, type}, postponed)) {
        ++raised_;
    }
}

void EventSource::silence() {
    if (queue_ != nullptr) {
        raised_ -= std::exchange(queue_, nullptr)->remove_source(unread_);
    }
}

bool EventSource::await(const Handle& handle, const Acknowledgements& acknowledgements) const {
    timespec until{};
    ::clock_gettime(CLOCK_REALTIME, &until);
    until.tv_sec += timeout_seconds;
    const std::int32_t missing = wait_for(raised_, acknowledgements, &until);
    if (missing <= 0) {
        return true;
    }
    fmt::memory_buffer text;  // on the stack: the object is gone, so this must not fail
    fmt::format_to(fmt::appender(text),
                   "the {} is destroyed with {} unacknowledged event(s), and that waits for {}",
                   handle.type_name(), missing, acknowledgements.verb);
    const std::string_view finding(text.data(), text.size());
    if (handle.binding().checker() != nullptr) {
        check::report({.kind = FindingKind::unacknowledged_event, .text = finding});
        return false;  // so that the run ends, with its verdict
    }
    log::warn("{}", finding);
    wait_for(raised_, acknowledgements, nullptr);
    return true;
}

}  // namespace urxe::provider
