// Why nothing completes on the CQs that a thread waits for.
#include "tools/urxe/inspect/names.h"
#include "tools/urxe/why/rules.h"

#include <algorithm>
#include <set>
#include <utility>

namespace urxe::why {
namespace {

// One thread's wait, for CQs that are empty and have no send outstanding.
class EmptyCqs {
public:
    EmptyCqs(Process& process, const Wait& wait)
        : process_(process), wait_(wait), cqs_(wait.cqs()) {}

    void explain() {
        for (const Cq* cq : cqs_) {
            may_receive_ |= cq->has_xrc_receives;
            process_.awaits_strangers |= cq->has_xrc_receives;
            for (const Qp* qp : cq->receivers) {
                follow_receives(*qp);
            }
        }
        const std::size_t known = process_.findings.size();
        explain_faulty_peers();
        const bool has_faulty_peer = process_.findings.size() > known;
        explain_unsignalled(has_faulty_peer);
        explain_other_cqs(has_faulty_peer);
        if (is_hopeless() && process_.findings.size() == known &&
            !process_.has_finding(Certainty::fact)) {
            explain_lack_of_work();
        }
    }

private:
    // Only a post could end the wait, and no thread is left to make one.
    [[nodiscard]] bool is_hopeless() const {
        return !may_receive_ && process_.is_self_contained && !process_.serves;
    }

    // For a mistake that is harmless if the thread is really waiting for a message.
    [[nodiscard]] Certainty certainty_of_mistake(bool has_faulty_peer) const {
        if (may_receive_ || has_faulty_peer || process_.serves) {
            return Certainty::note;
        }
        return is_hopeless() ? Certainty::fact : Certainty::guess;
    }

    void follow_receives(const Qp& qp) {
        if (qp.receives_posted == 0 || qp.state < IBV_QPS_RTR || qp.state == IBV_QPS_ERR) {
            return;
        }
        if (qp.type != IBV_QPT_RC) {
            explain_drops(qp);
        }
        if (qp.type == IBV_QPT_UD) {
            follow_datagrams(qp);
        } else if (std::optional<Finding> fault = find_fault_of_peer(qp)) {
            faults_.push_back(*std::move(fault));
        } else if (!qp.is_peer_in_sight) {
            may_receive_ = process_.awaits_strangers = true;
        } else if (qp.peer_process != &process_ || !process_.is_self_contained) {
            may_receive_ = true;
            process_.awaited_peers.insert(qp.peer_process);
        }
    }

    // A server's clients come and go, so a missing one counts only if the QP has never received.
    void follow_datagrams(const Qp& qp) {
        may_receive_ = true;
        process_.awaits_strangers |= qp.datagram_peers.empty() || qp.has_unseen_datagram_peer;
        process_.awaited_peers.insert(qp.datagram_peers.begin(), qp.datagram_peers.end());
        if (qp.missing_destination != nullptr && awaits_first_message(qp)) {
            process_.findings.push_back(
                {.cause = "peer_gone",
                 .certainty = Certainty::guess,
                 .text = fmt::format("QP {} has received nothing, and has sent a datagram to QP {} "
                                     "at {}, which does not exist.",
                                     qp.number, qp.missing_destination->qp,
                                     qp.missing_destination->gid),
                 .advice = "Check remote_qpn and the address handle, and that the peer still runs.",
                 .qp = qp.number});
        }
    }

    [[nodiscard]] bool awaits_first_message(const Qp& qp) const {
        return qp.queues.srq == 0 && qp.queues.receives_taken == 0 && !process_.serves;
    }

    // The counters are the device's, so they say nothing certain about this QP. A lost packet may
    // even have been a reliable QP's.
    void explain_drops(const Qp& qp) {
        const Certainty of_refusal = awaits_first_message(qp) ? Certainty::guess : Certainty::note;
        for (const auto& [counter, certainty] :
             {std::pair(Counter::drop_no_receive, of_refusal),
              std::pair(Counter::drop_bad_qkey, of_refusal),
              std::pair(Counter::drop_invalid_request, of_refusal),
              std::pair(Counter::drop_link_full, Certainty::note),
              std::pair(Counter::drop_icrc, Certainty::note),
              std::pair(Counter::fault_lost, Certainty::note),
              std::pair(Counter::fault_overflowed, Certainty::note),
              std::pair(Counter::fault_partitioned, Certainty::note)}) {
            const auto row = static_cast<std::size_t>(counter);
            if (const std::uint64_t count = qp.device->counters.at(row); count > 0) {
                process_.findings.push_back(
                    {.cause = "messages_dropped",
                     .certainty = certainty,
                     .text = fmt::format("QP {} is unreliable, and the device's {} is {} ({}).",
                                         qp.number, counter_table.at(row).name, count,
                                         counter_table.at(row).meaning),
                     .advice = "UC and UD send nothing again.",
                     .qp = qp.number});
            }
        }
    }

    // Only a note for a server, which outlives its clients, and only a guess while something else
    // may end the wait.
    void explain_faulty_peers() {
        const bool is_sure =
            !may_receive_ && !process_.is_main_independent && wait_.foreign.empty();
        for (Finding& fault : faults_) {
            const Certainty most = process_.serves ? Certainty::note
                                   : is_sure       ? Certainty::fact
                                                   : Certainty::guess;
            fault.certainty = std::min(fault.certainty, most);
            fault.text = fmt::format("No message can come to QP {}: {}.", *fault.qp, fault.text);
            process_.findings.push_back(std::move(fault));
        }
    }

    void explain_unsignalled(bool has_faulty_peer) {
        for (const Cq* cq : cqs_) {
            for (const Qp* qp : cq->senders) {
                const std::uint32_t count = qp->queues.unsignalled;
                if (count == 0 || qp->state != IBV_QPS_RTS) {
                    continue;
                }
                process_.findings.push_back(
                    {.cause = "unsignalled",
                     .certainty = certainty_of_mistake(has_faulty_peer),
                     .text = fmt::format(
                         "QP {} has finished {} since its last completion. {} unsignalled, so "
                         "nothing comes to CQ {}.",
                         qp->number, count_of(count, "request"), count == 1 ? "It was" : "All were",
                         cq->handle),
                     .advice = "Set IBV_SEND_SIGNALED on the request to wait for, or sq_sig_all.",
                     .qp = qp->number,
                     .cq = cq->handle});
            }
        }
    }

    void explain_other_cqs(bool has_faulty_peer) {
        for (const Cq& other : process_.cqs) {
            if (other.is_awaited || !other.had_entries) {
                continue;
            }
            const Certainty least = other.holds_receives() ? Certainty::guess : Certainty::note;
            process_.findings.push_back(
                {.cause = "completions_on_other_cq",
                 .certainty = std::max(least, certainty_of_mistake(has_faulty_peer)),
                 .text = fmt::format("Another CQ has the completions: CQ {} holds {}, of {}, and "
                                     "nobody polls it.",
                                     other.handle, other.entries,
                                     other.holds_receives() ? "receives" : "sends"),
                 .advice = "Sends complete on a QP's send_cq, and receives on its recv_cq.",
                 .cq = other.handle});
        }
    }

    // Only a guess for a thread that polls, which may be watching memory or a clock as well.
    void explain_lack_of_work() {
        const Certainty certainty =
            wait_.polled.empty() && !wait_.has_timeout ? Certainty::fact : Certainty::guess;
        std::set<const Qp*> qps;
        for (const Cq* cq : cqs_) {
            qps.insert(cq->senders.begin(), cq->senders.end());
            qps.insert(cq->receivers.begin(), cq->receivers.end());
        }
        const std::size_t known = process_.findings.size();
        for (const Qp& qp : process_.qps) {
            if (qps.contains(&qp) && (qp.state < IBV_QPS_RTR || qp.state == IBV_QPS_ERR)) {
                process_.findings.push_back(explain_state(qp, certainty));
            }
        }
        const bool listens = std::ranges::count(process_.ids, CmId::State::listening,
                                                &broker::CmIdReport::state) != 0;
        if (process_.findings.size() > known || (qps.empty() && listens)) {
            return;
        }
        const bool expects_itself = std::ranges::any_of(cqs_, &Cq::expects_receives);
        process_.findings.push_back(
            {.cause = "nothing_posted",
             .certainty = certainty,
             .text = fmt::format("Nothing can complete on CQ {}: {}.", cqs_.front()->handle,
                                 qps.empty()      ? "no QP uses it"
                                 : expects_itself ? "no send is outstanding, and only this process "
                                                    "could send to the receives"
                                                  : "no send is outstanding, and no receive is "
                                                    "posted"),
             .cq = cqs_.front()->handle});
    }

    static Finding explain_state(const Qp& qp, Certainty certainty) {
        if (qp.state == IBV_QPS_ERR) {
            return {"qp_failed", certainty,
                    fmt::format("QP {} is in the error state, and all of its requests have been "
                                "flushed and polled.",
                                qp.number),
                    "Check the status of each completion.", qp.number};
        }
        return {"qp_not_ready",
                certainty,
                fmt::format("QP {} is in {}, and receives only from RTR on.", qp.number,
                            cli::state_name(qp)),
                {},
                qp.number};
    }

    Process& process_;
    const Wait& wait_;
    std::vector<const Cq*> cqs_;
    std::vector<Finding> faults_;
    bool may_receive_ = false;
};

void explain_unpolled(Process& process, const Cq& cq) {
    const bool is_unarmed = cq.channel && cq.armed == Cq::Armed::no && cq.unread_events == 0;
    // A thread that computes may poll them later, unless it is spinning on a channel that is
    // silent.
    const bool is_neglected = cq.holds_receives() && (is_unarmed || !process.computes());
    process.findings.push_back(
        {.cause = "completions_unpolled",
         .certainty = is_neglected ? Certainty::guess : Certainty::note,
         .text = fmt::format("CQ {} holds {}, and no thread was seen to poll it or to wait for "
                             "it.{}",
                             cq.handle, count_of(cq.entries, "completion"),
                             is_unarmed ? " It is not armed." : ""),
         .cq = cq.handle});
}

}  // namespace

void explain_completions(Process& process) {
    const bool awaits_any = std::ranges::any_of(process.cqs, &Cq::is_awaited);
    for (const Cq& cq : process.cqs) {
        if (cq.has_overrun) {
            process.findings.push_back(
                {.cause = "cq_overrun",
                 .certainty = cq.is_awaited ? Certainty::fact : Certainty::guess,
                 .text = fmt::format("CQ {} has overrun its {} entries, and takes no more.",
                                     cq.handle, cq.capacity),
                 .advice = "Make it as large as the queues that complete on it.",
                 .cq = cq.handle});
        } else if (!awaits_any && cq.had_entries) {
            explain_unpolled(process, cq);
        }
    }
    // Other rules explain a CQ that has entries, or sends outstanding.
    const auto is_empty = [](const Cq* cq) {
        return !cq->has_moved && cq->entries == 0 && !cq->expects_sends();
    };
    for (const Wait& wait : process.waits) {
        if (process.is_helper(wait)) {
            continue;
        }
        if (const auto cqs = wait.cqs(); !std::ranges::all_of(cqs, is_empty)) {
            process.awaits_strangers = true;
        } else if (!cqs.empty()) {
            EmptyCqs(process, wait).explain();
        }
    }
}

}  // namespace urxe::why
