// How far a reliable responder has come: all that another needs to take its place.
#pragma once

#include "rxe/wire/burst.h"

#include <optional>

namespace urxe {

struct Sequencing {
    Psn expected;
    std::uint32_t msn = 0;
    std::optional<Operation> open;  // a message that is begun and not ended
    bool has_sent_nak = false;
    std::uint32_t psns_since_message = 0;  // those of the reads and atomics after the last one
};

}  // namespace urxe
