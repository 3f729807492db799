#include "rxe/transport/timers.h"

namespace urxe {

void Timers::tick(Time now) {
    now_ = now;
    while (next_deadline() <= now) {
        Timer& timer = *timers_.begin();
        timer.unlink();
        // A timer that was started again while it expired is due once more.
        if (const Time deadline = timer.expire(now); deadline != never && !timer.is_linked()) {
            timer.deadline_ = deadline;
            timers_.insert(timer);
        }
    }
}

}  // namespace urxe
