// The limits of a profile as text: "max_sge=4,max_inline_data=64".
#pragma once

#include "rxe/profile.h"

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

namespace urxe {

using CapValues = std::map<Cap, std::uint64_t>;

// Null if there is none of that name.
const CapInfo* find_cap(std::string_view name);

// Decimal, or hexadecimal after "0x".
std::optional<std::uint64_t> parse_cap_number(std::string_view text);

// Separated by commas or blanks. A bad key or value is refused by name.
Result<CapValues> parse_caps(std::string_view text);

// Those that differ from the device's own, each with a comma after it.
std::string format_caps(const Profile& profile);

}  // namespace urxe
