#include "net/shm/copier.h"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include <cstring>

namespace urxe::shm {
namespace {

constexpr std::uint32_t copies_between_trials = 32;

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
    const bool is_trial = ++copies_ % copies_between_trials == 0;
    const bool streams = (streamed_cost_ < cached_cost_) != is_trial;

    const Time start = std::chrono::steady_clock::now();
    if (streams) {
        stream(payload, target);
    } else {
        payload.copy_to(target);
    }
    const Duration took = std::chrono::steady_clock::now() - start;

    // A page fault or an interrupt makes one copy slow, so a cost rises slowly and falls fast.
    const double sample = static_cast<double>(took.count()) / static_cast<double>(target.size());
    double& cost = streams ? streamed_cost_ : cached_cost_;
    cost = cost == 0 ? sample : std::min((cost + sample) / 2, cost * 1.125);
}

}  // namespace urxe::shm
