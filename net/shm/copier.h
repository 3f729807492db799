// Copies payloads into a ring, in whichever way is faster between these two cores.
#pragma once

#include "rxe/wire/payload.h"

#include <cstdint>

namespace urxe::shm {

// Between cores that share a cache, ordinary stores win. Between those that do not, each line has
// to be fetched back from the consumer first, and stores that bypass the cache are twice as fast.
// Threads and virtual processors move, so large copies are timed, and the loser is tried again.
class Copier {
public:
    // `target` has the payload's size.
    void copy(Payload payload, MutableBytes target) {
        if (target.size() < least_timed) {
            payload.copy_to(target);
        } else {
            copy_timed(payload, target);
        }
    }

private:
    static constexpr std::size_t least_timed = std::size_t{16} * 1024;

    void copy_timed(Payload payload, MutableBytes target);

    std::uint32_t copies_ = 0;
    double cached_cost_ = 0;  // nanoseconds a byte, smoothed
    double streamed_cost_ = 0;
};

}  // namespace urxe::shm
