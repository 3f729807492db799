// Big-endian bit fields. A layout is a function that names each field once, to a Reader or Writer.
#pragma once

#include "rxe/types.h"

#include <array>
#include <concepts>
#include <cstdint>
#include <cstring>

namespace urxe::cm {

// Where a field lies, as the specification's tables say it: bit 0 is a byte's most significant.
struct Field {
    unsigned byte = 0;
    unsigned bit = 0;
    unsigned width = 0;
    unsigned shift = 0;  // for a value that is spread over several fields: the bits below this part
};

template <class T>
constexpr std::uint64_t number_of(T value) {
    if constexpr (requires { value.value(); }) {
        return value.value();
    } else {
        return static_cast<std::uint64_t>(value);
    }
}

class Reader {
public:
    explicit Reader(Bytes bytes) : bytes_(bytes) {}

    template <class T>
    void operator()(Field field, T& value) const {
        std::uint64_t number = 0;
        const unsigned first = field.byte * 8 + field.bit;
        for (unsigned bit = first; bit < first + field.width; ++bit) {
            number =
                number << 1 | (std::to_integer<unsigned>(bytes_[bit / 8]) >> (7 - bit % 8) & 1);
        }
        // The lowest part of a spread value comes first.
        number = field.shift == 0 ? number : number_of(value) | number << field.shift;
        if constexpr (std::is_class_v<T>) {
            value = T(static_cast<std::uint32_t>(number));
        } else {
            value = static_cast<T>(number);
        }
    }

    template <class Byte, std::size_t Size>
    void copy(unsigned offset, std::array<Byte, Size>& value) const {
        std::memcpy(value.data(), bytes_.subspan(offset, Size).data(), Size);
    }

private:
    Bytes bytes_;
};

// Writes into bytes that are all zero.
class Writer {
public:
    explicit Writer(MutableBytes bytes) : bytes_(bytes) {}

    template <class T>
    void operator()(Field field, T value) const {
        std::uint64_t number = number_of(value) >> field.shift;
        const unsigned first = field.byte * 8 + field.bit;
        for (unsigned bit = first + field.width; bit-- > first; number >>= 1) {
            bytes_[bit / 8] |= static_cast<std::byte>((number & 1) << (7 - bit % 8));
        }
    }

    template <class Byte, std::size_t Size>
    void copy(unsigned offset, const std::array<Byte, Size>& value) const {
        std::memcpy(bytes_.subspan(offset, Size).data(), value.data(), Size);
    }

private:
    MutableBytes bytes_;
};

}  // namespace urxe::cm
