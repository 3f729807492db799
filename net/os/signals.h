// Keeps a thread's signal handlers from running for a moment.
#pragma once

#include <csignal>

namespace urxe {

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
