// Whether a thread that has run out of work looks for more before it sleeps.
#pragma once

#include "net/engine/backoff.h"

#include <utility>

namespace urxe {

// Work that follows closely comes sooner than a sleeper wakes. But whoever causes it may need this
// very core, so spins grow rare where they find nothing in time.
class Spin {
public:
    void begin(Time now) { end_ = now + pacing::spin_time; }

    // After a look that has found nothing: whether to look again.
    [[nodiscard]] bool goes_on(Time now) {
        if (now < end_ && (is_under_way_ || backoff_.takes_chance())) {
            is_under_way_ = true;
        } else {
            end(now);
        }
        return is_under_way_;
    }

    // What it looked for has come, or it gives up.
    void end(Time now) {
        if (std::exchange(is_under_way_, false)) {
            backoff_.on_result(now < end_);
        }
        end_ = {};
    }

private:
    Time end_;
    bool is_under_way_ = false;
    Backoff backoff_;
};

}  // namespace urxe
