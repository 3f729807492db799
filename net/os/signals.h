// Keeps a thread's signal handlers from running for a moment, and tells which give EINTR.
#pragma once

#include <csignal>

namespace urxe {

// Whether the signal has a handler without SA_RESTART, so that it ends a `read` with EINTR.
bool interrupts_calls(int number);
// Whether it has one with SA_RESTART, after which a `read` goes on.
bool restarts_calls(int number);

class SignalsBlocked {
public:
    SignalsBlocked();
    SignalsBlocked(const SignalsBlocked&) = delete;
    SignalsBlocked& operator=(const SignalsBlocked&) = delete;
    ~SignalsBlocked();

    // Whether one has come meanwhile that would have ended a `read` with EINTR.
    [[nodiscard]] bool would_have_interrupted() const;

private:
    sigset_t previous_{};
};

}  // namespace urxe
