// CM messages to and from the 256 bytes of a management datagram.
#pragma once

#include "rxe/cm/message.h"

#include <optional>

namespace urxe::cm {

inline constexpr std::uint32_t gsi_qkey = 0x80010000;

using MadBytes = Data<256>;

MadBytes encode(const Mad& mad);

// Nothing if the bytes are not one of these messages, in version 2 of the class.
std::optional<Mad> decode(Bytes bytes);

}  // namespace urxe::cm
