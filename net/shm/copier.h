// Copies payloads into a ring, in whichever way is faster between these two cores.
#pragma once

#include "base/speed.h"
#include "rxe/wire/payload.h"

#include <cstdint>

namespace urxe::shm {

// Between cores that share a cache, ordinary stores win. Between those that do not, each line has
// to be fetched back from the consumer first, and stores that bypass the cache are twice as fast.
// Threads and virtual processors move, so the other way is tried now and then, and kept if the
// stream as a whole runs faster with it.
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

    URXE_APART void copy_timed(Payload payload, MutableBytes target);
    void end_stretch();

    bool streams_ = false;
    bool is_trial_ = false;
    // The traffic is timed in stretches of equal size.
    std::size_t bytes_ = 0;
    Time start_;
    Duration before_trial_{};
    std::uint32_t stretches_ = 0;
    std::uint32_t stretches_between_trials_ = 2;
};

}  // namespace urxe::shm
