// GIDs as tests write them.
#pragma once

#include "rxe/gid.h"

#include <stdexcept>

namespace urxe {

// Takes the usual text of either kind of address.
inline Gid parse_gid(const std::string& text) {
    if (const std::optional<Gid> gid = Gid::parse(text)) {
        return *gid;
    }
    throw std::invalid_argument(text + " is not an address");
}

}  // namespace urxe
