// Whether a thread that has run out of work looks for more before it sleeps.
#pragma once

#include "net/engine/pacing.h"

#include <algorithm>
#include <utility>

namespace urxe {

// Work that follows closely comes sooner than a sleeper wakes. But whoever causes it may need this
// very core, so spins grow rare where they find nothing in time.
class Spin {
public:
    void begin(Time now) { end_ = now + pacing::spin_time; }

    // After a look that has found nothing: whether to look again.
    [[nodiscard]] bool goes_on(Time now) {
        if (now >= end_) {
            end(now);
        } else if (is_under_way_ || to_skip_ == 0) {
            is_under_way_ = true;
        } else {
            --to_skip_;
            end_ = {};
        }
        return is_under_way_;
    }

    // What it looked for has come, or it gives up.
    void end(Time now) {
        if (std::exchange(is_under_way_, false)) {
            failures_ = now < end_ ? 0 : std::min(failures_ + 1, pacing::most_spin_doublings);
            to_skip_ = std::max(1U << failures_, 2U) - 2;
        }
        end_ = {};
    }

private:
    Time end_;
    bool is_under_way_ = false;
    unsigned failures_ = 0;  // in a row
    unsigned to_skip_ = 0;
};

}  // namespace urxe
