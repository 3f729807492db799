// GIDs as tests write them.
#pragma once

#include "rxe/gid.h"

#include <arpa/inet.h>

#include <stdexcept>

namespace urxe {

// Takes the usual text of either kind of address.
inline Gid parse_gid(const std::string& text) {
    if (std::array<std::uint8_t, 4> ipv4{}; inet_pton(AF_INET, text.c_str(), ipv4.data()) == 1) {
        return Gid::from_ipv4(ipv4);
    }
    if (Gid gid; inet_pton(AF_INET6, text.c_str(), gid.raw.data()) == 1) {
        return gid;
    }
    throw std::invalid_argument(text + " is not an address");
}

}  // namespace urxe
