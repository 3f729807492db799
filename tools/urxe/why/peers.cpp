// What can be wrong with the other end of a connection.
#include "tools/urxe/inspect/names.h"
#include "tools/urxe/why/rules.h"

namespace urxe::why {

std::string name_peer(const Qp& qp) {
    if (qp.peer_process == nullptr) {
        return fmt::format("QP {} at {}", qp.peer, qp.peer_gid);
    }
    return fmt::format("QP {} of {}", qp.peer,
                       qp.peer_process == qp.process ? "this process" : qp.peer_process->name());
}

std::optional<Finding> find_fault_of_peer(const Qp& qp) {
    const Process* owner = qp.peer_process;
    const auto fault = [&](std::string_view cause, const std::string& text, std::string_view advice,
                           Certainty certainty = Certainty::fact) {
        return Finding{.cause = cause,
                       .certainty = certainty,
                       .text = fmt::format("{} {}", name_peer(qp), text),
                       .advice = advice,
                       .qp = qp.number,
                       .peer_pid = owner != nullptr ? owner->pid : 0};
    };
    if (qp.device->partitions.separate(qp.local_gid, qp.peer_gid)) {
        return fault("partition", "lies behind a partition", "`urxe fault heal` ends that.");
    }
    if (!qp.is_peer_in_sight) {
        return std::nullopt;
    }
    if (owner != nullptr && owner->is_stopped) {
        return fault("peer_stopped", "is stopped with its process", advice_on_stop);
    }
    if (owner != nullptr && !owner->answers) {
        return fault("peer_stopped", "may be stopped: its process does not answer", {},
                     Certainty::guess);
    }
    const Qp* peer = qp.peer_qp;
    if (peer == nullptr) {
        return fault("peer_gone",
                     owner != nullptr ? "is gone: it was destroyed, or dest_qp_num is wrong"
                                      : "is gone: its process has ended, or dest_qp_num is wrong",
                     {});
    }
    if (peer->state < IBV_QPS_RTR) {
        return fault("peer_not_ready",
                     fmt::format("is in {}, and not yet in RTR", cli::state_name(*peer)),
                     "Both ends must take their QPs to RTR before either sends.");
    }
    if (peer->state == IBV_QPS_ERR) {
        return fault("peer_failed", "is in the error state",
                     "It has disconnected, or else its process has logged why.");
    }
    if (qp.type != IBV_QPT_XRC_SEND && peer->type != qp.type) {
        return fault("peer_misconnected", fmt::format("is of type {}", cli::type_name(*peer)), {});
    }
    if (peer->peer != qp.number || peer->peer_gid != qp.local_gid ||
        peer->local_gid != qp.peer_gid) {
        return fault("peer_misconnected",
                     fmt::format("is connected from {} to QP {} at {}, not to this one at {}",
                                 peer->local_gid, peer->peer, peer->peer_gid, qp.local_gid),
                     "Check dest_qp_num, dgid and sgid_index at both ends.");
    }
    return std::nullopt;
}

}  // namespace urxe::why
