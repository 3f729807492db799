#include "rxe/transport/diagnosis.h"

#include "rxe/device.h"

namespace urxe {
namespace {

// What is wrong with the peer's QP, as the end of a sentence about it.
std::optional<std::string> find_mistake(const Qp& qp, const QpReport& peer) {
    const auto state = static_cast<ibv_qp_state>(peer.state);
    const auto type = static_cast<ibv_qp_type>(peer.type);
    if (!peer.exists) {
        return "does not exist: dest_qp_num is wrong, or the peer has destroyed it or exited";
    }
    if (type != (qp.type() == IBV_QPT_XRC_SEND ? IBV_QPT_XRC_RECV : qp.type())) {
        return fmt::format("is of type {}", name_of(type));
    }
    if (state < IBV_QPS_RTR) {
        return fmt::format("is in {}, and not yet in RTR", name_of(state));
    }
    if (state == IBV_QPS_ERR) {
        return "is in the error state";
    }
    if (peer.peer != qp.number()) {
        return fmt::format("is connected to QP {}, not to this one", peer.peer);
    }
    if (peer.local_gid != qp.route().destination || peer.peer_gid != qp.route().source) {
        return fmt::format("connects the GIDs {} and {}, but this QP sends from {}", peer.local_gid,
                           peer.peer_gid, qp.route().source);
    }
    return std::nullopt;
}

std::string_view causes_of_invalid_request(Operation operation) {
    switch (operation) {
        case Operation::send: return "its receive buffer is too small";
        case Operation::write: return "its qp_access_flags lack IBV_ACCESS_REMOTE_WRITE";
        case Operation::read:
            return "its qp_access_flags lack IBV_ACCESS_REMOTE_READ, "
                   "or its max_dest_rd_atomic is too low";
        default:
            return "its qp_access_flags do not allow this, its max_dest_rd_atomic is too low, or "
                   "the address is not aligned to 8 bytes";
    }
}

}  // namespace

std::string describe_peer(const Qp& qp) {
    return fmt::format("the peer's QP {} at {}", qp.peer(), qp.route().destination);
}

std::string diagnose_silence(const Qp& qp, Psn oldest, std::optional<Psn> peer_expects,
                             const std::optional<QpReport>& report) {
    if (!qp.device().port().active) {
        return "the port is down";
    }
    if (const auto mistake = report ? find_mistake(qp, *report) : std::nullopt) {
        return fmt::format("{} {}", describe_peer(qp), *mistake);
    }
    if (peer_expects) {
        return fmt::format(
            "the PSNs disagree: this QP sends {}, and {} expects {}; sq_psn here must equal rq_psn "
            "there",
            oldest, describe_peer(qp), *peer_expects);
    }
    return fmt::format(
        "{} did not answer (timeout {}, retry_cnt {}): it may be gone, stopped, unreachable, "
        "not yet in RTR, or on a link too small for the path MTU of {}",
        describe_peer(qp), qp.attributes().timeout, qp.attributes().retry_cnt, qp.mtu());
}

std::string diagnose_nak(const Qp& qp, const SendWqe& wqe, Syndrome::Nak code) {
    const Operation operation = wqe.info->operation;
    const std::string peer = describe_peer(qp);
    if (code == Syndrome::Nak::remote_access_error) {
        return operation == Operation::send
                   ? fmt::format("{} refused to invalidate rkey {:#x}", peer, wqe.extension_value)
                   : fmt::format(
                         "{} refused rkey {} for {} bytes at {:#x}: its key, PD, range or "
                         "rights do not fit (a urxe peer logs which)",
                         peer, wqe.rkey, wqe.extent(), wqe.remote_address);
    }
    if (code == Syndrome::Nak::invalid_request) {
        return fmt::format(
            "{} refused it: {}{}{} (a urxe peer logs which)", peer,
            causes_of_invalid_request(operation),
            qp.service() == Service::xrc ? fmt::format(", or it has no SRQ {:#x}", wqe.srqn) : "",
            wqe.length > 256 ? fmt::format(", or its path MTU is not {}", qp.mtu()) : "");
    }
    return fmt::format(
        "{} could not carry it out: its receive buffer has a bad lkey, or its CQ has "
        "overrun (a urxe peer logs which)",
        peer);
}

}  // namespace urxe
