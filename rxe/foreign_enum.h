// A C program, or a message, can put any number into an enum. C++ may not read it as one.
#pragma once

#include <cstdint>
#include <cstring>

namespace urxe {

// Not std::bit_cast, which loads the enum first.
std::uint32_t number_in(const auto& enum_field) {
    std::uint32_t number = 0;
    static_assert(sizeof enum_field == sizeof number);
    std::memcpy(&number, &enum_field, sizeof number);
    return number;
}

}  // namespace urxe
