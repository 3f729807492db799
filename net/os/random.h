// Names that nobody can guess.
#pragma once

#include <string>

namespace urxe {

// `digits` hexadecimal digits.
std::string random_hex(std::size_t digits);

}  // namespace urxe
