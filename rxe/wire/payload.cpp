#include "rxe/wire/payload.h"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

namespace urxe {

void Payload::stream_to(MutableBytes target) {
#ifdef __SSE2__
    constexpr std::size_t line = 64;
    while (!target.empty()) {
        const Bytes piece = take(target.size());
        const auto misalignment = reinterpret_cast<std::uintptr_t>(target.data()) % line;
        std::size_t done = std::min((line - misalignment) % line, piece.size());
        std::memmove(target.data(), piece.data(), done);
        for (; done + line <= piece.size(); done += line) {
            const auto* from = reinterpret_cast<const __m128i*>(&piece[done]);
            auto* to = reinterpret_cast<__m128i*>(&target[done]);
            _mm_stream_si128(to, _mm_loadu_si128(from));
            _mm_stream_si128(to + 1, _mm_loadu_si128(from + 1));
            _mm_stream_si128(to + 2, _mm_loadu_si128(from + 2));
            _mm_stream_si128(to + 3, _mm_loadu_si128(from + 3));
        }
        std::memmove(target.data() + done, piece.data() + done, piece.size() - done);
        target = target.subspan(piece.size());
    }
    _mm_sfence();  // a release store does not order these
#else
    copy_to(target);
#endif
}

}  // namespace urxe
