// What a process says about one of its QPs: to `urxe status`, or to a peer that hears nothing.
#pragma once

#include "rxe/gid.h"
#include "rxe/types.h"

#include <cstdint>

namespace urxe {

struct QpReport {
    Qpn number;
    bool exists = false;
    std::uint8_t type = 0;   // an ibv_qp_type
    std::uint8_t state = 0;  // an ibv_qp_state
    std::uint16_t mtu = 0;
    Gid local_gid;
    Gid peer_gid;
    Qpn peer;
    Psn send_psn;
    Psn expected_psn;
    std::uint32_t sends_outstanding = 0;
    std::uint32_t receives_posted = 0;
};

}  // namespace urxe
