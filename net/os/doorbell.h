// Wakes a sleeper through a non-blocking eventfd.
#pragma once

#include "base/speed.h"
#include "net/os/cancellation.h"

#include <sys/eventfd.h>

namespace urxe {

// The only failure is a counter that is full or empty already, which is as good as success.
URXE_APART inline void ring_doorbell(int eventfd) {
    const CancellationDeferred deferred;
    eventfd_write(eventfd, 1);
}

inline void silence_doorbell(int eventfd) {
    eventfd_t rings = 0;
    eventfd_read(eventfd, &rings);
}

}  // namespace urxe
