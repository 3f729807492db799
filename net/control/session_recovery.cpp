// How a session goes on when its broker dies.
#include "net/control/dial.h"
#include "net/control/session_state.h"
#include "net/os/event_signal.h"
#include "net/os/log.h"

#include <sys/timerfd.h>

#include <thread>

namespace urxe::broker {

Status Session::State::find_broker() {
    const CancellationDeferred deferred;
    if (removed || !requests->is_open() || !events.is_open()) {
        return fail(ENODEV, "{}",
                    removed ? "the device is gone" : "the program has closed its descriptors");
    }
    if (requests->has_timed_out()) {
        return fail(ENODEV, "the device's broker has stopped answering");
    }
    const Waiting waiting(waiter);
    for (;;) {
        if (!files.can_be_resumed()) {
            return fail(ENODEV, "the device was removed");
        }
        Result<Greeted> greeted = dial(Role::session, options, IfAbsent::start, &files);
        if (!greeted) {
            const Error& error = greeted.error();
            return error.code == EIDRM
                       ? fail(ENODEV, "{}", error.reason)
                       : fail(error.code == EMFILE ? EMFILE : ECOMM,
                              "the device's broker has died, and there is no new one yet: {}",
                              error.reason);
        }
        auto resumed = BrokerSocket::expect<reply::SessionResumed>(std::move(greeted->answer));
        URXE_TRY(resumed);
        if (resend_state(*greeted->socket)) {
            requests->continue_on(greeted->socket->descriptor());
            next_events = std::move(resumed->events);
            if (retry_timer) {
                raise_event_signal(retry_timer.get(), plain_signal);
            }
            return {};
        }
    }
}

// Fails only if this broker dies too. If it refuses a part, the rest still goes on.
Status Session::State::resend_state(BrokerSocket& socket) const {
    const auto ask = [&](Request request) {
        const Result<reply::Done> done = socket.call(std::move(request));
        if (!done && done.error().code != ENODEV) {
            log::warn("the device's new broker: {}", done.error().reason);
        }
    };
    for (const auto& [target, last] : targets) {
        URXE_TRY(socket.send(last));
    }
    URXE_TRY(socket.send(request::Resumed{}));
    for (const Gid& group : groups) {
        ask(request::Join{group});
    }
    for (const auto& [id, signal] : cm_channels) {
        if (const int descriptor = signal->descriptor; is_event_signal(descriptor)) {
            ask(request::OpenCmChannel{id, {descriptor}});
        }
    }
    if (capture) {
        ask(request::ShareCapture{{capture.get()}});
    }
    return {};
}

Status Session::State::reconnect_events() {
    using namespace std::chrono_literals;
    if (!next_events) {
        itimerspec left{};
        if (retry_timer && timerfd_gettime(retry_timer.get(), &left) == 0 &&
            (left.it_value.tv_sec != 0 || left.it_value.tv_nsec != 0)) {
            return {};
        }
        if (Status found = find_broker(); !found) {
            if (found.error().code == ENODEV) {
                return found;
            }
            // Established QPs need no broker. Someone else may be able to start one.
            if (retry_pause == 0s) {
                log::warn("{}", found.error().reason);
            }
            retry_pause = std::clamp(2 * retry_pause, 1s, 16s);
            if (!retry_timer) {
                retry_timer = create_event_signal().value_or(Fd());
            }
            const itimerspec later{.it_value = {.tv_sec = retry_pause.count()}};
            if (timerfd_settime(retry_timer.get(), 0, &later, nullptr) != 0) {
                // Out of descriptors. The reader of the ended socket must not spin.
                const Waiting waiting(waiter);
                std::this_thread::sleep_for(10ms);
            }
            return {};
        }
    }
    events.continue_on(next_events.get());
    next_events.reset();
    retry_timer.reset();
    retry_pause = 0s;
    return {};
}

}  // namespace urxe::broker
