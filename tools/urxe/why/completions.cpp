// Why nothing completes on the CQs that a thread waits for.
#include "tools/urxe/inspect/names.h"
#include "tools/urxe/why/rules.h"

#include <algorithm>
#include <set>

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
        const bool is_left_by_peer = process_.findings.size() > known;
        explain_unsignalled(is_left_by_peer);
        explain_other_cqs(is_left_by_peer);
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

    // Of a mistake that is harmless if the thread waits for a message.
    [[nodiscard]] Certainty certainty_of_mistake(bool is_left_by_peer) const {
        if (may_receive_ || is_left_by_peer || process_.serves) {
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
        if (std::optional<Finding> fault = find_fault_of_peer(qp)) {
            faults_.push_back(*std::move(fault));
        } else if (!qp.is_peer_in_sight) {
            may_receive_ = process_.awaits_strangers = true;
        } else if (qp.peer_process != &process_ || !process_.is_self_contained) {
            may_receive_ = true;
            process_.awaited_peers.insert(qp.peer_process);
        }
    }

    // The counters are the device's, so they say nothing certain about this QP.
    void explain_drops(const Qp& qp) {
        for (const Counter counter : {Counter::drop_no_receive, Counter::drop_bad_qkey}) {
            const auto row = static_cast<std::size_t>(counter);
            if (const std::uint64_t count = qp.device->counters.at(row); count > 0) {
                const bool is_first = qp.queues.srq == 0 && qp.queues.receives_taken == 0;
                process_.findings.push_back(
                    {.cause = "messages_dropped",
                     .certainty = is_first && !process_.serves ? Certainty::guess : Certainty::note,
                     .text =
                         fmt::format("QP {} is unreliable, and the device has {} {}.", qp.number,
                                     count_of(count, "packet"), counter_table.at(row).meaning),
                     .advice = "UC and UD send nothing again.",
                     .qp = qp.number});
            }
        }
    }

    // A server outlives its clients. A peer that is not ready may be about to be.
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

    void explain_unsignalled(bool is_left_by_peer) {
        for (const Cq* cq : cqs_) {
            for (const Qp* qp : cq->senders) {
                const std::uint32_t count = qp->queues.unsignalled;
                if (count == 0 || qp->state != IBV_QPS_RTS) {
                    continue;
                }
                process_.findings.push_back(
                    {.cause = "unsignalled",
                     .certainty = certainty_of_mistake(is_left_by_peer),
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

    void explain_other_cqs(bool is_left_by_peer) {
        for (const Cq& other : process_.cqs) {
            if (other.is_awaited || !other.had_entries) {
                continue;
            }
            const Certainty least = other.holds_receives() ? Certainty::guess : Certainty::note;
            process_.findings.push_back(
                {.cause = "completions_on_other_cq",
                 .certainty = std::max(least, certainty_of_mistake(is_left_by_peer)),
                 .text = fmt::format("Another CQ has the completions: CQ {} holds {}, of {}, and "
                                     "nobody polls it.",
                                     other.handle, other.entries,
                                     other.holds_receives() ? "receives" : "sends"),
                 .advice = "Sends complete on a QP's send_cq, and receives on its recv_cq.",
                 .cq = other.handle});
        }
    }

    // A thread that polls may be watching memory, or a clock, as well.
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
    // A thread that computes will get to them, unless it spins on the channel.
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
    // Other rules explain the rest.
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
