// The method is that of Gopal et al., "Fast CRC Computation for Generic Polynomials Using
// PCLMULQDQ Instruction". Inside this file a CRC is the bare remainder, without zlib's inversion.
#include "rxe/wire/crc_x86.h"

#if defined(__x86_64__)

#include "rxe/wire/polynomial.h"

#include <immintrin.h>

#include <array>
#include <cstring>

// VPCLMULQDQ itself appears only where `Wide` asks for it.
#define URXE_VECTOR_CODE gnu::target("avx2,pclmul,vpclmulqdq")

namespace urxe::wire {
namespace {

// What each byte of a 32-bit word leaves behind once the word has been fed. The last table alone
// feeds a single byte.
constexpr auto tables = [] {
    std::array<std::array<std::uint32_t, 256>, 4> entries{};
    for (unsigned position = 0; position < 4; ++position) {
        for (std::uint32_t byte = 0; byte < 256; ++byte) {
            entries[position][byte] = polynomial::advance(byte << 8 * position, 32);
        }
    }
    return entries;
}();

std::uint32_t feed(std::uint32_t crc, std::uint32_t word) {
    crc ^= word;
    return tables[0][crc & 0xff] ^ tables[1][crc >> 8 & 0xff] ^ tables[2][crc >> 16 & 0xff] ^
           tables[3][crc >> 24];
}

std::uint32_t feed(std::uint32_t crc, std::uint8_t byte) {
    return crc >> 8 ^ tables[3][(crc ^ byte) & 0xff];
}

// Reads each byte once, and if `Copies`, also stores it.
template <bool Copies>
class Reader {
public:
    Reader(Bytes bytes, std::byte* target) : bytes_(bytes), target_(target) {}

    [[nodiscard]] std::size_t left() const { return bytes_.size() - offset_; }

    // A copy's source is the program's memory, perhaps long out of the cache, and the processor
    // stops reading ahead at each page's end. The next packet mostly follows this one there.
    void prefetch(std::size_t length) const {
        constexpr std::size_t distance = 2048;
        const auto next = reinterpret_cast<std::uintptr_t>(bytes_.data()) + offset_ + distance;
        for (std::size_t line = 0; Copies && line < length; line += 64) {
            __builtin_prefetch(reinterpret_cast<const void*>(next + line));
        }
    }

    template <class Unit>
    [[URXE_VECTOR_CODE]] Unit next() {
        Unit unit;
        std::memcpy(&unit, bytes_.data() + offset_, sizeof unit);
        if constexpr (Copies) {
            // Keeps the compiler from reading the source a second time.
            if constexpr (sizeof unit >= sizeof(__m128i)) {
                asm("" : "+x"(unit));
            } else {
                asm("" : "+r"(unit));
            }
            std::memcpy(target_ + offset_, &unit, sizeof unit);
        }
        offset_ += sizeof unit;
        return unit;
    }

private:
    Bytes bytes_;
    std::byte* target_;
    std::size_t offset_ = 0;
};

// The factors that move the low and the high half of a 128-bit lane this far towards the end.
template <std::size_t Distance>
[[URXE_VECTOR_CODE]] __m128i factors() {
    constexpr std::uint32_t low = polynomial::advance(polynomial::one, 8 * Distance + 31);
    constexpr std::uint32_t high = polynomial::advance(polynomial::one, 8 * Distance - 33);
    return _mm_set_epi64x(high, low);
}

// `fold` moves a sum forward by `Distance` bytes, and adds the data that lies there.
struct Narrow {
    using Vector = __m128i;

    [[URXE_VECTOR_CODE]] static Vector widen(__m128i lane) { return lane; }
    [[URXE_VECTOR_CODE]] static __m128i to_one_lane(Vector sum) { return sum; }

    template <std::size_t Distance>
    [[URXE_VECTOR_CODE]] static Vector fold(Vector sum, Vector data) {
        const Vector by = factors<Distance>();
        return data ^ _mm_clmulepi64_si128(sum, by, 0x00) ^ _mm_clmulepi64_si128(sum, by, 0x11);
    }
};

struct Wide {
    using Vector = __m256i;

    [[URXE_VECTOR_CODE]] static Vector widen(__m128i lane) { return _mm256_zextsi128_si256(lane); }
    [[URXE_VECTOR_CODE]] static __m128i to_one_lane(Vector sum) {
        return Narrow::fold<sizeof(__m128i)>(_mm256_castsi256_si128(sum),
                                             _mm256_extracti128_si256(sum, 1));
    }

    template <std::size_t Distance>
    [[URXE_VECTOR_CODE]] static Vector fold(Vector sum, Vector data) {
        const Vector by = _mm256_broadcastsi128_si256(factors<Distance>());
        return data ^ _mm256_clmulepi64_epi128(sum, by, 0x00) ^
               _mm256_clmulepi64_epi128(sum, by, 0x11);
    }
};

// Takes all whole vectors, which are at least four: four sums hide the multiplier's latency.
template <class Width, bool Copies>
[[URXE_VECTOR_CODE]] std::uint32_t feed_vectors(std::uint32_t crc, Reader<Copies>& in) {
    using Vector = typename Width::Vector;
    constexpr std::size_t size = sizeof(Vector);

    Vector a = in.template next<Vector>() ^ Width::widen(_mm_cvtsi32_si128(static_cast<int>(crc)));
    auto b = in.template next<Vector>();
    auto c = in.template next<Vector>();
    auto d = in.template next<Vector>();
    while (in.left() >= 4 * size) {
        in.prefetch(4 * size);
        a = Width::template fold<4 * size>(a, in.template next<Vector>());
        b = Width::template fold<4 * size>(b, in.template next<Vector>());
        c = Width::template fold<4 * size>(c, in.template next<Vector>());
        d = Width::template fold<4 * size>(d, in.template next<Vector>());
    }
    Vector sum = Width::template fold<size>(Width::template fold<2 * size>(a, c),
                                            Width::template fold<2 * size>(b, d));
    while (in.left() >= size) {
        sum = Width::template fold<size>(sum, in.template next<Vector>());
    }

    // These 16 bytes have the same CRC as all that was read.
    const __m128i lane = Width::to_one_lane(sum);
    std::array<std::uint32_t, 4> words{};
    std::memcpy(words.data(), &lane, sizeof lane);
    return feed(feed(feed(feed(0, words[0]), words[1]), words[2]), words[3]);
}

template <class Width, bool Copies>
[[URXE_VECTOR_CODE, gnu::flatten]] std::uint32_t run(std::uint32_t crc, Bytes bytes,
                                                     std::byte* target) {
    Reader<Copies> in(bytes, target);
    crc = ~crc;
    if (in.left() >= 4 * sizeof(typename Width::Vector)) {
        crc = feed_vectors<Width>(crc, in);
    }
    while (in.left() >= sizeof(std::uint32_t)) {
        crc = feed(crc, in.template next<std::uint32_t>());
    }
    while (in.left() > 0) {
        crc = feed(crc, in.template next<std::uint8_t>());
    }
    return ~crc;
}

template <class Width>
CrcMethod method() {
    return {[](std::uint32_t crc, Bytes bytes) { return run<Width, false>(crc, bytes, nullptr); },
            run<Width, true>};
}

}  // namespace

std::vector<CrcMethod> x86_crc_methods() {
    std::vector<CrcMethod> methods;
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("pclmul")) {
        if (__builtin_cpu_supports("vpclmulqdq")) {
            methods.push_back(method<Wide>());
        }
        methods.push_back(method<Narrow>());
    }
    return methods;
}

}  // namespace urxe::wire

#else

std::vector<urxe::wire::CrcMethod> urxe::wire::x86_crc_methods() {
    return {};
}

#endif
