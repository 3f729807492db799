#include "net/shm/copier.h"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include <cstring>
#include <utility>

namespace urxe::shm {
namespace {

constexpr std::size_t stretch_bytes = std::size_t{2} << 20;  // several times around a ring
constexpr std::uint32_t most_stretches_between_trials = 64;

void stream(Payload& payload, MutableBytes target) {
#ifdef __SSE2__
    constexpr std::size_t line = 64;
    while (!target.empty()) {
        const Bytes piece = payload.take(target.size());
        const auto misalignment = reinterpret_cast<std::uintptr_t>(target.data()) % line;
        std::size_t done = std::min((line - misalignment) % line, piece.size());
        std::memcpy(target.data(), piece.data(), done);
        for (; done + line <= piece.size(); done += line) {
            const auto* from = reinterpret_cast<const __m128i*>(&piece[done]);
            auto* to = reinterpret_cast<__m128i*>(&target[done]);
            _mm_stream_si128(to, _mm_loadu_si128(from));
            _mm_stream_si128(to + 1, _mm_loadu_si128(from + 1));
            _mm_stream_si128(to + 2, _mm_loadu_si128(from + 2));
            _mm_stream_si128(to + 3, _mm_loadu_si128(from + 3));
        }
        std::memcpy(target.data() + done, piece.data() + done, piece.size() - done);
        target = target.subspan(piece.size());
    }
    _mm_sfence();  // a release store does not order these
#else
    payload.copy_to(target);
#endif
}

}  // namespace

void Copier::copy_timed(Payload payload, MutableBytes target) {
    if (streams_) {
        stream(payload, target);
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
        streams_ = streams_ == has_won;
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
