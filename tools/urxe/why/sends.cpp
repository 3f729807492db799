// Why a send request does not complete.
#include "tools/urxe/why/rules.h"

#include <algorithm>
#include <utility>

namespace urxe::why {
namespace {

bool lacks_receive(const Qp& qp) {
    const broker::SendReport& send = *qp.queues.oldest_send;
    const Qp* peer = qp.peer_qp;
    if (peer == nullptr || qp.type == IBV_QPT_XRC_SEND) {
        return send.was_refused;
    }
    return send.needs_receive && peer->receives_posted == 0;
}

// The peer must expect one of the packets that are outstanding, or the next.
bool have_different_psns(const Qp& qp) {
    return qp.peer_qp != nullptr && ((qp.send_psn.value() - qp.peer_qp->expected_psn.value()) &
                                     mask24) > qp.queues.packets_outstanding;
}

Finding find_obstacle(const Qp& qp) {
    if (qp.state == IBV_QPS_SQD) {
        return {"qp_not_ready", Certainty::fact, "the QP is in SQD", "Take it back to RTS."};
    }
    if (!qp.device->port.active) {
        return {"port_down", Certainty::fact, "the port is down"};
    }
    if (std::optional<Finding> fault = find_fault_of_peer(qp)) {
        return *std::move(fault);
    }
    if (have_different_psns(qp)) {
        return {"psn_mismatch", Certainty::fact,
                fmt::format("it has sent up to PSN {}, but {} expects {}", qp.send_psn,
                            name_peer(qp), qp.peer_qp->expected_psn),
                "sq_psn here must equal rq_psn there."};
    }
    if (lacks_receive(qp)) {
        const bool has_srq = qp.peer_qp != nullptr && qp.peer_qp->queues.srq != 0;
        return {
            "peer_no_receives", Certainty::fact,
            fmt::format("{} has no receive posted{}", name_peer(qp), has_srq ? " on its SRQ" : ""),
            "With rnr_retry 7 a send waits for one for ever."};
    }
    return {"peer_silent", Certainty::guess, fmt::format("{} does not answer", name_peer(qp)),
            qp.is_peer_in_sight
                ? "Packets may be lost: see `urxe stats`."
                : "It is on another device, so only `urxe why` there can tell more."};
}

// A read is one request however long it is, so its QP looks the same until the last response.
bool may_be_long_read(const Qp& qp) {
    return qp.queues.oldest_send->opcode == "RDMA_READ" && qp.queues.packets_outstanding > 1 &&
           qp.process->is_device_receiving;
}

void tell_receiver(const Qp& sender) {
    Process& receiver = *sender.peer_process;
    const bool waits = std::ranges::any_of(receiver.cqs, [&](const Cq& cq) {
        return cq.is_awaited && cq.handle == sender.peer_qp->queues.recv_cq;
    });
    receiver.findings.push_back(
        {.cause = "no_receives",
         .certainty = waits ? Certainty::fact : Certainty::note,
         .text = fmt::format("QP {} has no receive posted, so a message from {} cannot arrive.",
                             sender.peer, sender.process->name()),
         .advice = "Post receives before the peer sends, and again for each that completes.",
         .qp = sender.peer,
         .peer_pid = sender.process->pid});
}

bool is_full_of_unsignalled(const Qp& qp) {
    return qp.state == IBV_QPS_RTS && qp.queues.unsignalled > 0 &&
           qp.queues.unsignalled == qp.queues.send_capacity;
}

// Only a guess: the program may have nothing more to post.
void explain_full_queue(Process& process, const Qp& qp) {
    process.findings.push_back(
        {.cause = "send_queue_full",
         .certainty = Certainty::guess,
         .text = fmt::format("The send queue of QP {} is full of {}: no completion will free a "
                             "slot, and every post fails with ENOMEM.",
                             qp.number, count_of(qp.queues.unsignalled, "unsignalled request")),
         .advice = "Set IBV_SEND_SIGNALED on some, and poll their completions.",
         .qp = qp.number});
}

}  // namespace

void explain_sends(Process& process) {
    for (const Qp& qp : process.qps) {
        if (!qp.has_moved && is_full_of_unsignalled(qp)) {
            explain_full_queue(process, qp);
        }
        if (!qp.is_stalled) {
            continue;
        }
        Finding obstacle = find_obstacle(qp);
        if (obstacle.cause == "peer_silent" && may_be_long_read(qp)) {
            process.has_moved = true;
            continue;
        }
        Finding& finding = process.findings.emplace_back(std::move(obstacle));
        const broker::SendReport& send = *qp.queues.oldest_send;
        const bool is_refused = finding.cause == "peer_no_receives";
        const bool never_fails = qp.has_peer() && qp.type != IBV_QPT_UC && !is_refused &&
                                 qp.queues.timeout == 0 && qp.state == IBV_QPS_RTS;
        finding.text = fmt::format("{} (wr_id {:#x}) on QP {} does not complete: {}.{}",
                                   send.opcode, send.wr_id, qp.number, finding.text,
                                   never_fails ? " With timeout 0 it never fails either." : "");
        finding.qp = qp.number;
        finding.peer_pid = qp.peer_process != nullptr ? qp.peer_process->pid : 0;
        if (is_refused && qp.peer_qp != nullptr && qp.peer_process != &process) {
            tell_receiver(qp);
        }
    }
}

}  // namespace urxe::why
