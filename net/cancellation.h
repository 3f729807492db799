// Keeps pthread_cancel from unwinding a program's thread through urxe.
#pragma once

#include <pthread.h>

namespace urxe {

// For calls that do not block, so that a cancellation can wait for their end.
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
