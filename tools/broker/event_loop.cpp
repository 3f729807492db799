#include "tools/broker/event_loop.h"

#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/steady_timer.hpp>

#include <poll.h>

#include <array>

namespace urxe::broker {

namespace asio = boost::asio;
using boost::system::error_code;

EventLoop::EventLoop() : context_(std::make_unique<asio::io_context>(1)) {}
EventLoop::~EventLoop() = default;

void EventLoop::run() {
    context_->restart();
    context_->run();
}

void EventLoop::stop() {
    context_->stop();
}

// Pending waits share the state, so it outlives a Watch that a callback destroys.
class Watch::State : public std::enable_shared_from_this<State> {
public:
    State(asio::io_context& context, int descriptor) : descriptor_(context, descriptor) {}

    void when(Readiness readiness, Callback callback) {
        interest(readiness).callback = std::move(callback);
        wait(readiness);
    }

    void end() {
        interests_ = {};
        descriptor_.release();
    }

private:
    using Descriptor = asio::posix::stream_descriptor;

    struct Interest {
        Callback callback;
        bool waiting = false;
    };

    Interest& interest(Readiness readiness) {
        return interests_.at(static_cast<std::size_t>(readiness));
    }

    void wait(Readiness readiness) {
        static constexpr std::array types = {Descriptor::wait_read, Descriptor::wait_write,
                                             Descriptor::wait_error};
        if (!interest(readiness).callback || std::exchange(interest(readiness).waiting, true)) {
            return;
        }
        descriptor_.async_wait(types.at(static_cast<std::size_t>(readiness)),
                               [self = shared_from_this(), readiness](const error_code& error) {
                                   if (!error) {
                                       self->fire(readiness);
                                   }
                               });
    }

    // Asio recycles a closed descriptor's state with its event still queued, so a wait can end for
    // no reason. That must not pass for a hang-up, or for the death of a process.
    bool is_ready(Readiness readiness) {
        static constexpr std::array<short, 3> events = {POLLIN, POLLOUT, 0};
        pollfd entry{descriptor_.native_handle(), events.at(static_cast<std::size_t>(readiness)),
                     0};
        return poll(&entry, 1, 0) == 1;
    }

    void fire(Readiness readiness) {
        interest(readiness).waiting = false;
        if (const Callback callback = interest(readiness).callback;
            callback && is_ready(readiness)) {
            callback();
        }
        wait(readiness);
    }

    Descriptor descriptor_;
    std::array<Interest, 3> interests_;
};

Watch::Watch(EventLoop& loop, int descriptor)
    : state_(std::make_shared<State>(*loop.context_, descriptor)) {}

Watch::Watch(EventLoop& loop, int descriptor, Callback on_readable) : Watch(loop, descriptor) {
    when(Readiness::readable, std::move(on_readable));
}

Watch::~Watch() {
    state_->end();
}

void Watch::when(Readiness readiness, Callback callback) {
    state_->when(readiness, std::move(callback));
}

struct Timer::State {
    State(asio::io_context& context, Callback on_expiry)
        : timer(context), callback(std::move(on_expiry)) {}

    asio::steady_timer timer;
    Callback callback;
    Time deadline = never;
};

Timer::Timer(EventLoop& loop, Callback callback)
    : state_(std::make_shared<State>(*loop.context_, std::move(callback))) {}

Timer::~Timer() = default;

void Timer::set(Time deadline) {
    if (std::exchange(state_->deadline, deadline) == deadline) {
        return;
    }
    state_->timer.expires_at(deadline);
    if (deadline == never) {
        return;
    }
    // A wait that has already completed cannot be cancelled, so it checks that it is still wanted.
    state_->timer.async_wait([weak = std::weak_ptr(state_), deadline](const error_code& error) {
        if (const auto state = weak.lock(); state && !error && state->deadline == deadline) {
            state->deadline = never;
            state->callback();
        }
    });
}

bool Timer::is_set() const {
    return state_->deadline != never;
}

}  // namespace urxe::broker
