#include "net/shm/copier.h"

#include <utility>

namespace urxe::shm {
namespace {

constexpr std::size_t stretch_bytes = std::size_t{2} << 20;  // several times a ring's chunks
constexpr std::uint32_t most_stretches_between_trials = 64;

}  // namespace

void Copier::copy_timed(Payload payload, MutableBytes target) {
    if (streams_) {
        payload.stream_to(target);
    } else {
        payload.copy_to(target);
    }
    if ((bytes_ += target.size()) >= stretch_bytes) {
        end_stretch();
    }
}

void Copier::end_stretch() {
    const Time now = std::chrono::steady_clock::now();
    const Duration took = now - std::exchange(start_, now);
    bytes_ = 0;
    if (std::exchange(is_trial_, false)) {
        const bool has_won = took < before_trial_;
        if (!has_won) {
            streams_ = !streams_;
        }
        // A win may be luck, so it is soon put to the test again.
        stretches_between_trials_ =
            has_won ? 2 : std::min(2 * stretches_between_trials_, most_stretches_between_trials);
    } else if (++stretches_ >= stretches_between_trials_) {
        stretches_ = 0;
        before_trial_ = took;
        is_trial_ = true;
        streams_ = !streams_;
    }
}

}  // namespace urxe::shm
