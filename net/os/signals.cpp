#include "net/os/signals.h"

#include <pthread.h>

namespace urxe {
namespace {

bool has_handler(int number, bool restarts) {
    struct sigaction action{};
    return sigaction(number, nullptr, &action) == 0 && action.sa_handler != SIG_DFL &&
           action.sa_handler != SIG_IGN && ((action.sa_flags & SA_RESTART) != 0) == restarts;
}

}  // namespace

bool interrupts_calls(int number) {
    return has_handler(number, false);
}

bool restarts_calls(int number) {
    return has_handler(number, true);
}

SignalsBlocked::SignalsBlocked() {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &previous_);
}

SignalsBlocked::~SignalsBlocked() {
    pthread_sigmask(SIG_SETMASK, &previous_, nullptr);
}

bool SignalsBlocked::would_have_interrupted() const {
    sigset_t pending;
    sigpending(&pending);
    for (int number = 1; number < NSIG; ++number) {
        if (sigismember(&pending, number) == 1 && sigismember(&previous_, number) == 0 &&
            interrupts_calls(number)) {
            return true;
        }
    }
    return false;
}

}  // namespace urxe
