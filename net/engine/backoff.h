// For a way to save time that costs time where it fails.
#pragma once

#include "net/engine/pacing.h"

#include <algorithm>

namespace urxe {

// Each failure in a row doubles the number of chances that are passed up.
class Backoff {
public:
    [[nodiscard]] bool takes_chance() {
        if (to_skip_ == 0) {
            return true;
        }
        --to_skip_;
        return false;
    }

    void on_result(bool has_paid) {
        failures_ = has_paid ? 0 : std::min(failures_ + 1, pacing::most_backoff_doublings);
        to_skip_ = std::max(1U << failures_, 2U) - 2;
    }

private:
    unsigned to_skip_ = 0;
    unsigned failures_ = 0;
};

}  // namespace urxe
