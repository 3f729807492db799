// Why a thread that sleeps on a completion channel is not woken.
#include "tools/urxe/why/rules.h"

#include <algorithm>

namespace urxe::why {
namespace {

using Armed = broker::CqReport::Armed;

bool can_wake(const Cq* cq) {
    return cq->armed != Armed::no && (cq->expects_receives() || cq->expects_sends());
}

bool awaits_only_completions(const Wait& wait) {
    return wait.foreign.empty() && std::ranges::none_of(wait.channels, [](const Channel* channel) {
               return channel->kind == Channel::Kind::cm;
           });
}

std::string name_entries(const Cq& cq) {
    return cq.entries == 1 ? "the completion" : fmt::format("the {} completions", cq.entries);
}

Finding not_armed(const Cq& cq, Certainty certainty) {
    return {.cause = "cq_not_armed",
            .certainty = certainty,
            .text = fmt::format(
                "CQ {} {}, so {}.", cq.handle,
                cq.events == 0 ? "was never armed" : "was not armed again after its last event",
                cq.entries == 0 ? "no completion will raise an event"
                                : name_entries(cq) + " in it raised no event"),
            .advice = "Call ibv_req_notify_cq before each wait, and then poll once more."};
}

// Programs leave send completions for later on purpose, while they wait for a message.
Finding explain_waiting_entries(const Cq& cq, bool can_be_woken) {
    const bool is_missed = cq.holds_receives() || !can_be_woken;
    switch (cq.armed) {
        case Armed::no: return not_armed(cq, is_missed ? Certainty::fact : Certainty::note);
        case Armed::for_solicited:
            return {"cq_solicited_only", is_missed ? Certainty::fact : Certainty::guess,
                    fmt::format("CQ {} is armed for solicited events only, and {} in it "
                                "raised none.",
                                cq.handle, name_entries(cq)),
                    "Arm it with solicited_only 0, or send with IBV_SEND_SOLICITED. A send's own "
                    "completion is never solicited."};
        default:
            return {"cq_armed_late", Certainty::fact,
                    fmt::format("CQ {} was armed too late, with {} in it already: only a later "
                                "one raises an event.",
                                cq.handle, count_of(cq.entries, "completion")),
                    "After ibv_req_notify_cq, poll until the CQ is empty, and only then wait."};
    }
}

std::optional<Finding> explain_cq(const Process& process, const Wait& wait, const Cq& cq,
                                  bool can_be_woken) {
    if (cq.unread_events > 0) {
        // An event loop may have turned this descriptor off on purpose.
        const bool is_all = awaits_only_completions(wait) && !wait.has_timeout;
        return Finding{"cq_event_unread",
                       is_all           ? Certainty::fact
                       : cq.had_entries ? Certainty::guess
                                        : Certainty::note,
                       fmt::format("CQ {} has {} on its channel, yet the thread sleeps.", cq.handle,
                                   count_of(cq.unread_events, "unread event")),
                       "With EPOLLET, read until EAGAIN. With EPOLLONESHOT, enable it again."};
    }
    if (cq.had_entries) {
        return explain_waiting_entries(cq, can_be_woken);
    }
    if (cq.armed != Armed::no || !cq.has_qps()) {
        return std::nullopt;
    }
    if (!can_be_woken && awaits_only_completions(wait) && process.is_self_contained &&
        !process.serves) {
        return not_armed(cq, Certainty::fact);
    }
    if (cq.expects_receives() || cq.expects_sends()) {
        return not_armed(cq, can_be_woken ? Certainty::note : Certainty::guess);
    }
    return std::nullopt;
}

void explain_sleep(Process& process, const Wait& wait) {
    const std::vector<const Cq*> cqs = wait.cqs();
    if (std::ranges::any_of(cqs, &Cq::was_signalled)) {
        return;
    }
    const bool can_be_woken = std::ranges::any_of(cqs, can_wake);
    for (const Cq* cq : cqs) {
        // What is polled needs no event.
        if (auto found =
                cq->was_polled ? std::nullopt : explain_cq(process, wait, *cq, can_be_woken)) {
            process.findings.emplace_back(*std::move(found)).cq = cq->handle;
        }
    }
    for (const Channel* channel : wait.channels) {
        if (channel->kind == Channel::Kind::completion && channel->cqs.empty()) {
            const bool is_all = cqs.empty() && awaits_only_completions(wait);
            process.findings.push_back(
                {"channel_without_cq",
                 is_all && process.is_self_contained && !process.serves ? Certainty::fact
                                                                        : Certainty::note,
                 fmt::format("No CQ reports to channel {}.", channel->descriptors.front()),
                 "Pass the channel to ibv_create_cq."});
        }
    }
}

}  // namespace

void explain_notifications(Process& process) {
    for (const Wait& wait : process.waits) {
        explain_sleep(process, wait);
    }
}

}  // namespace urxe::why
