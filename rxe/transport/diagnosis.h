// Says why a peer refused a request or never answered it, as far as this end can know.
#pragma once

#include "rxe/qp.h"

#include <optional>
#include <string>

namespace urxe {

// "the peer's QP 0x4011 at 192.0.2.1"
std::string describe_peer(const Qp& qp);

// `oldest` is the PSN that got no answer. `peer_expects` is what a stray response showed, and
// `report` what the peer's process said.
std::string diagnose_silence(const Qp& qp, Psn oldest, std::optional<Psn> peer_expects,
                             const std::optional<QpReport>& report);

std::string diagnose_nak(const Qp& qp, const SendWqe& wqe, Syndrome::Nak code);

}  // namespace urxe
