// Arithmetic modulo the CRC-32 polynomial, in the CRC's own bit order: bit 31 is x^0.
#pragma once

#include <cstdint>

namespace urxe::wire::polynomial {

inline constexpr std::uint32_t modulus = 0xedb88320;  // without its x^32
inline constexpr std::uint32_t one = 0x80000000;

// Multiplies by x^bits, as feeding that many zero bits to the CRC does.
constexpr std::uint32_t advance(std::uint32_t value, unsigned bits) {
    for (; bits > 0; --bits) {
        value = value >> 1 ^ (-(value & 1) & modulus);
    }
    return value;
}

// Undoes `advance`.
constexpr std::uint32_t rewind(std::uint32_t value, unsigned bits) {
    for (; bits > 0; --bits) {
        value = (value & one) != 0 ? (value ^ modulus) << 1 | 1 : value << 1;
    }
    return value;
}

constexpr std::uint32_t multiply(std::uint32_t left, std::uint32_t right) {
    std::uint32_t product = 0;
    for (; left != 0; left <<= 1) {
        product ^= -(left >> 31) & right;
        right = advance(right, 1);
    }
    return product;
}

}  // namespace urxe::wire::polynomial
