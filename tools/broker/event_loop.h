// The broker's one thread of control: Boost.Asio, behind callbacks that die with their owners.
#pragma once

#include "rxe/types.h"

#include <cstdint>
#include <functional>
#include <memory>

namespace boost::asio {
class io_context;
}

namespace urxe::broker {

// A callback may destroy any Watch or Timer, its own too. None is called after its destruction.
using Callback = std::function<void()>;

class EventLoop {
public:
    EventLoop();
    EventLoop(const EventLoop&) = delete;
    EventLoop& operator=(const EventLoop&) = delete;
    ~EventLoop();

    // Runs until `stop`.
    void run();
    void stop();

    static Time now() { return std::chrono::steady_clock::now(); }

private:
    friend class Watch;
    friend class Timer;
    std::unique_ptr<boost::asio::io_context> context_;
};

enum class Readiness : std::uint8_t {
    readable,  // which includes the end of input
    writable,
    hung_up,
};

// Calls back for as long as a descriptor is ready. The descriptor must outlive the watch, may have
// only one, and becomes non-blocking.
class Watch {
public:
    Watch(EventLoop& loop, int descriptor);
    Watch(EventLoop& loop, int descriptor, Callback on_readable);
    Watch(const Watch&) = delete;
    Watch& operator=(const Watch&) = delete;
    ~Watch();

    // An empty callback ends the interest.
    void when(Readiness readiness, Callback callback);

private:
    class State;
    std::shared_ptr<State> state_;
};

class Timer {
public:
    Timer(EventLoop& loop, Callback callback);
    Timer(const Timer&) = delete;
    Timer& operator=(const Timer&) = delete;
    ~Timer();

    // Fires once, in place of any earlier setting. `never` cancels.
    void set(Time deadline);
    void set_after(Duration delay) { set(EventLoop::now() + delay); }
    [[nodiscard]] bool is_set() const;

private:
    struct State;
    std::shared_ptr<State> state_;
};

}  // namespace urxe::broker
