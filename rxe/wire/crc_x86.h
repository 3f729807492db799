// CRC-32 by carry-less multiplication, in the same pass as the copy.
#pragma once

#include "rxe/wire/crc.h"

namespace urxe::wire {

// Those that this processor can run, the fastest first. None on other architectures.
std::vector<CrcMethod> x86_crc_methods();

}  // namespace urxe::wire
