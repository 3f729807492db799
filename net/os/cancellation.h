// Keeps pthread_cancel from unwinding a program's thread through urxe.
#pragma once

#include <pthread.h>

namespace urxe {

// On hardware no verb is a cancellation point. A control verb has one of these for its whole time.
// A verb of the data path cannot afford that, so each cancellation point that it can reach has one.
class CancellationDeferred {
public:
    CancellationDeferred() { ::pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &previous_); }
    CancellationDeferred(const CancellationDeferred&) = delete;
    CancellationDeferred& operator=(const CancellationDeferred&) = delete;
    ~CancellationDeferred() { ::pthread_setcancelstate(previous_, nullptr); }

private:
    int previous_ = 0;
};

}  // namespace urxe
