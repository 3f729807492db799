// Puts off pthread_cancel while a thread is in the middle of something that does not block.
#pragma once

#include <pthread.h>

namespace urxe::provider {

class CancellationDeferred {
public:
    CancellationDeferred() { ::pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &previous_); }
    CancellationDeferred(const CancellationDeferred&) = delete;
    CancellationDeferred& operator=(const CancellationDeferred&) = delete;
    ~CancellationDeferred() { ::pthread_setcancelstate(previous_, nullptr); }

private:
    int previous_ = 0;
};

}  // namespace urxe::provider
