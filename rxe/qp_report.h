// What a process says about one of its QPs: to `urxe status`, or to a peer that hears nothing.
#pragma once

#include "rxe/gid.h"
#include "rxe/types.h"
#include "rxe/verbs.h"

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
    std::uint32_t overflows = 0;  // a running count of the datagrams that found its sockets full
    bool owes_replies = false;    // which wait for room
    Duration asked_at{};  // of the inquiry that this answers, by the clock of the one who asks

    [[nodiscard]] bool can_answer(Qpn requester) const {
        return exists && state >= IBV_QPS_RTR && state != IBV_QPS_ERR && peer == requester;
    }
};

}  // namespace urxe
