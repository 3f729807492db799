#include "verbs_provider/check/work_check.h"

#include "verbs_provider/check/answers.h"
#include "verbs_provider/check/buffers.h"
#include "verbs_provider/check/findings.h"

#include <algorithm>
#include <utility>

namespace urxe::provider::check {
namespace {

using Sges = std::span<const ibv_sge>;

// Counters wrap.
bool is_before(std::uint32_t position, std::uint32_t other) {
    return static_cast<std::int32_t>(position - other) < 0;
}

bool is_signalled(const Qp& qp, const SendWqe& wqe) {
    return qp.signals_all() || wqe.has(IBV_SEND_SIGNALED);
}

std::string describe(const Qp& qp, const SendWqe& wqe) {
    return fmt::format("{} (wr_id {:#x}) on QP {}", wqe.info->name, wqe.wr_id, qp.number());
}

// Describes the first receive whose scatter list matches.
template <class Match>
std::optional<std::string> find_receive(const ReceiveQueue& queue, std::string_view owner,
                                        Match match) {
    for (std::uint32_t nth = 0; nth < queue.size(); ++nth) {
        if (const auto [wr_id, sges] = queue.peek(nth); match(sges)) {
            return fmt::format("a receive (wr_id {:#x}) on {}", wr_id, owner);
        }
    }
    return std::nullopt;
}

// A signalled request is outstanding until its completion is polled. An unsignalled one is only
// until the device has finished it, since the program may have learnt that from its peer.
template <class Match>
std::optional<std::string> find_outstanding(Qp& qp, Match match) {
    if (qp.state() == IBV_QPS_ERR) {
        return std::nullopt;
    }
    SendQueue& sends = qp.send_queue();
    for (std::uint32_t at = sends.completions().released; at != sends.tail(); ++at) {
        const SendWqe& wqe = sends[at];
        if ((is_signalled(qp, wqe) || !is_before(at, sends.head())) && match(wqe.sges())) {
            return describe(qp, wqe);
        }
    }
    return find_receive(qp.receive_queue(), fmt::format("QP {}", qp.number()), match);
}

}  // namespace

void WorkCheck::add(const Cq& cq, int entries) {
    cqs_[&cq].entries = entries;
}

void WorkCheck::add(Qp& qp, const QpSpec& spec) {
    // A program that never receives asks for a queue of one.
    const std::uint32_t wanted = spec.capabilities.max_recv_wr;
    const std::uint32_t receives = spec.srq == nullptr && wanted > 1 ? wanted : 0;
    QpState& state = qps_[&qp] = {
        .qp = &qp,
        .number = qp.index(),
        .cq_shares = {{{spec.send_cq, spec.capabilities.max_send_wr}, {spec.recv_cq, receives}}}};
    by_number_[qp.index()] = &state;
    watch_for_answers(qp);
    for (const auto& [object, needed] : state.cq_shares) {
        if (object != nullptr) {
            cqs_[object].needed += needed;
        }
    }
    for (const auto& [object, needed] : state.cq_shares) {
        if (const auto found = cqs_.find(object); found != cqs_.end()) {
            CqState& cq = found->second;
            if (std::cmp_greater(cq.needed, cq.entries) && !std::exchange(cq.reported, true)) {
                report({.kind = FindingKind::small_cq,
                        .severity = Severity::warning,
                        .text = fmt::format(
                            "a CQ of {} entries is too small for its QPs: with QP {} their queues "
                            "hold {} requests, and all of those complete when they are flushed",
                            cq.entries, qp.number(), cq.needed)});
            }
        }
    }
}

void WorkCheck::before_destroying(const Object& object) {
    const auto is_unmapped = [&](Sges sges) { return !is_mapped(object.device(), sges); };
    std::optional<std::string> work;
    if (object.kind() == Kind::mr || object.kind() == Kind::fmr) {
        check_unused(static_cast<const Region&>(object));
    } else if (const auto found = qps_.find(&object); found != qps_.end() && shows_warnings()) {
        work = find_outstanding(*found->second.qp, is_unmapped);
    }
    if (work) {
        // The pages are pinned, and the program is giving the requests up.
        report({.kind = FindingKind::unmapped_buffer,
                .severity = Severity::warning,
                .text = fmt::format("a buffer was unmapped with work outstanding: {}", *work)});
    }
}

void WorkCheck::check_unused(const Region& region) const {
    const auto uses_region = [&](Sges sges) {
        return std::ranges::find(sges, region.key().value(), &ibv_sge::lkey) != sges.end();
    };
    std::optional<std::string> work;
    for (auto each = qps_.begin(); !work && each != qps_.end(); ++each) {
        // Before RTR, nothing can arrive.
        if (Qp& qp = *each->second.qp; qp.state() >= IBV_QPS_RTR) {
            work = find_outstanding(qp, uses_region);
        }
    }
    for (auto each = srqs_.begin(); !work && each != srqs_.end(); ++each) {
        // Without a QP that can receive, its requests will never be taken.
        const auto feeds = [&](const auto& entry) {
            return entry.second.qp->srq() == *each && entry.second.qp->state() != IBV_QPS_ERR;
        };
        if (std::ranges::any_of(qps_, feeds)) {
            work = find_receive(static_cast<const Srq*>(*each)->queue(), "an SRQ", uses_region);
        }
    }
    if (work) {
        report({.kind = FindingKind::region_in_use,
                .text =
                    fmt::format("region {} is deregistered with work outstanding: {} still uses it",
                                region.key(), *work)});
    }
}

void WorkCheck::forget(const Object* object) {
    if (const auto found = qps_.find(object); found != qps_.end()) {
        for (const auto& [cq, needed] : found->second.cq_shares) {
            if (cq != nullptr) {
                cqs_[cq].needed -= needed;
            }
        }
        by_number_.erase(found->second.number);
        qps_.erase(found);
    }
    cqs_.erase(object);
    srqs_.erase(object);
}

void WorkCheck::staged(Qp& qp, std::uint32_t position) {
    const auto found = qps_.find(&qp);
    if (found == qps_.end()) {
        return;
    }
    QpState& state = found->second;
    while (!state.sent.empty() && !is_before(state.sent.back().position, position)) {
        state.sent.pop_back();  // its batch was refused
    }
    qp.watch_read_depth();
    const SendWqe& wqe = qp.send_queue()[position];
    if (wqe.is(WorkClass::rd_atomic)) {
        state.reads_end = position + 1;
    }
    if (wqe.is(WorkClass::message) && !wqe.sges().empty() &&
        (is_signalled(qp, wqe) || shows_warnings())) {
        if (const auto checksum = checksum_of(qp.device(), wqe.sges())) {
            state.sent.push_back({position,
                                  *checksum,
                                  wqe,
                                  {wqe.sges().begin(), wqe.sges().end()},
                                  activity_beside(qp),
                                  CallSite::here(),
                                  wqe.has(IBV_SEND_FENCE) ? qp.send_queue().head() : position});
        }
    }
}

void WorkCheck::found_full(Qp& qp) {
    if (const auto found = qps_.find(&qp);
        found != qps_.end() && !qp.signals_all() && qp.send_queue().is_stuck() &&
        !std::exchange(found->second.reported_full_queue, true)) {
        report({.kind = FindingKind::stuck_send_queue,
                .text = fmt::format("the send queue of QP {} is full of unsignalled requests",
                                    qp.number())});
    }
}

void WorkCheck::polled(const ibv_wc& wc) {
    if (const auto found = by_number_.find(wc.qp_num); found != by_number_.end()) {
        QpState& state = *found->second;
        const std::uint32_t released = state.qp->send_queue().completions().released;
        for (; !state.sent.empty() && is_before(state.sent.front().position, released);
             state.sent.pop_front()) {
            if (state.qp->can_send()) {
                verify(state, state.sent.front());
            }
        }
    }
    note_possible_answer(wc);
}

void WorkCheck::verify(const QpState& state, const Sent& sent) {
    const Qp& qp = *state.qp;
    const auto checksum = checksum_of(qp.device(), sent.sges);
    if (checksum == sent.checksum) {
        return;
    }
    // An answer from the peer may have told the program that the data had arrived, or may
    // itself have landed in the buffer.
    const bool is_sure = is_signalled(qp, sent.request) && sent.activity == activity_beside(qp) &&
                         !is_before(sent.first_harmless_read, state.reads_end);
    report({.kind = checksum ? FindingKind::changed_buffer : FindingKind::unmapped_buffer,
            .severity = is_sure ? Severity::error : Severity::warning,
            .text = fmt::format("the send buffer of {} was {} before its completion was polled{}",
                                describe(qp, sent.request), checksum ? "changed" : "unmapped",
                                is_sure ? "" : "; that is safe only if the peer had answered it"),
            .site = sent.site,
            .site_role = "posted",
            .noticed_at = CallSite::here()});
}

void WorkCheck::was_reset(const Qp& qp) {
    if (const auto found = qps_.find(&qp); found != qps_.end()) {
        found->second.sent.clear();
        found->second.reads_end = 0;
    }
}

}  // namespace urxe::provider::check
