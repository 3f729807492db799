// fmt, and what differs between its releases.
#pragma once

#include <fmt/format.h>

namespace urxe {

// The text of an fmt::format_string. fmt 9 has only the conversion, which fmt 12 deprecates.
template <class Format>
fmt::string_view format_text(const Format& format) {
#if FMT_VERSION >= 100000
    return format.get();
#else
    return format;
#endif
}

}  // namespace urxe
