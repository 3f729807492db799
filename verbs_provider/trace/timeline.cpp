#include "verbs_provider/trace/timeline.h"

#include "verbs_provider/trace/format.h"
#include "verbs_provider/trace/show.h"
#include "verbs_provider/verbs/qp.h"

#include <algorithm>
#include <chrono>
#include <functional>
#include <iterator>

namespace urxe::provider::trace {
namespace {

// A QP's track poses as a thread, with a number that no real one has.
pid_t lane_of(std::uint32_t qp) {
    return static_cast<pid_t>(1U << 24 | qp);
}

std::uint64_t hash_of(std::string_view text) {
    return std::hash<std::string_view>()(text);
}

// The messages of one connection to a QP.
std::uint64_t connected_stream(const Gid& address, std::uint32_t qp, std::uint32_t first_psn) {
    return hash_of(fmt::format("{} {} {}", address, qp, first_psn & 0xffffff));
}

std::uint64_t datagram_stream(std::uint32_t from, std::uint32_t to) {
    return hash_of(fmt::format("{} {}", from, to));
}

bool takes_receive(ibv_wr_opcode opcode) {
    return opcode == IBV_WR_SEND || opcode == IBV_WR_SEND_WITH_IMM ||
           opcode == IBV_WR_SEND_WITH_INV || opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
}

bool is_receive(const ibv_wc& wc) {
    return wc.opcode == IBV_WC_RECV || wc.opcode == IBV_WC_RECV_RDMA_WITH_IMM;
}

const Qp& object_of(ibv_qp& qp) {
    return *QpHandle::of(reinterpret_cast<ibv_qp_ex&>(qp)).object;
}

}  // namespace

Timeline::Track& Timeline::track_of(ibv_qp& qp) {
    const auto [found, is_new] = tracks_.try_emplace(&qp);
    Track& track = found->second;
    if (is_new) {
        track.key = {qp.context, qp.qp_num};
        track.is_datagram = qp.qp_type == IBV_QPT_UD;
        track.srq = qp.srq;
        by_number_[track.key] = &track;
        const std::string name = fmt::format("QP {} ({})", show(qp), urxe::name_of(qp.qp_type));
        out_ += fmt::format(
            "{},{}}}}}",
            open_event("thread_name", 'M', stamp_.process, lane_of(qp.qp_num), stamp_.time),
            open_arguments({{"name", name}}));
    }
    return track;
}

void Timeline::modified(ibv_qp& qp, const ibv_qp_attr& attributes, int mask) {
    Track& track = track_of(qp);
    const Qp& object = object_of(qp);
    // The broker may keep an XRC target's route, and then it is not known here.
    const bool is_xrc = qp.qp_type == IBV_QPT_XRC_SEND || qp.qp_type == IBV_QPT_XRC_RECV;
    const Route route = is_xrc ? Route{} : object.route();
    if ((mask & IBV_QP_RQ_PSN) != 0) {
        track.stream_in = connected_stream(route.source, qp.qp_num, attributes.rq_psn);
    }
    if ((mask & IBV_QP_SQ_PSN) != 0) {
        track.stream_out =
            connected_stream(route.destination, object.peer().value(), attributes.sq_psn);
    }
    if ((mask & IBV_QP_STATE) != 0) {
        mark(qp.qp_num, urxe::name_of(attributes.qp_state), {});
        if (attributes.qp_state == IBV_QPS_RESET) {
            end_all(track.sends, lane_of(qp.qp_num));
            end_all(track.receives, lane_of(qp.qp_num));
        }
    }
}

void Timeline::posted(ibv_qp& qp, SendRequest request) {
    Track& track = track_of(qp);
    const std::string_view opcode = work_info(request.opcode).name;
    request.is_signalled = request.is_signalled || object_of(qp).signals_all();
    begin(track.sends, fmt::format("QP {} {}", show(qp), opcode), request, lane_of(qp.qp_num));
    mark(qp.qp_num, fmt::format("post {}", opcode), {URXE_FIELD(request, wr_id)});
    if (takes_receive(request.opcode)) {
        const std::uint64_t stream =
            track.is_datagram ? datagram_stream(qp.qp_num, request.remote_qpn) : track.stream_out;
        arrow('s', qp.qp_num, stream, track.sent[stream]++);
    }
}

void Timeline::posted_receive(ibv_qp& qp, std::uint64_t wr_id) {
    begin(track_of(qp).receives, fmt::format("QP {} RECV", show(qp)), {wr_id}, lane_of(qp.qp_num));
}

void Timeline::posted_receive(const ibv_srq& srq, std::uint64_t wr_id) {
    begin(srqs_[&srq], fmt::format("{} RECV", show(srq)), {wr_id}, stamp_.process);
}

void Timeline::completed(const ibv_context* context, const ibv_wc& wc) {
    const auto found = by_number_.find({context, wc.qp_num});
    Track* track = found != by_number_.end() ? found->second : nullptr;
    const bool is_good = wc.status == IBV_WC_SUCCESS;
    if (track != nullptr) {
        mark(wc.qp_num,
             !is_good         ? "failed"
             : is_receive(wc) ? "received"
                              : "completed",
             fields_of(wc));
    }
    if (!is_receive(wc)) {
        return track != nullptr ? end_sends(*track, wc) : void();
    }
    if (track != nullptr && is_good) {
        const std::uint64_t stream =
            track->is_datagram ? datagram_stream(wc.src_qp, wc.qp_num) : track->stream_in;
        arrow('f', wc.qp_num, stream, track->received[stream]++);
    }
    if (track != nullptr && track->srq != nullptr) {
        end_receive(srqs_[track->srq], wc, stamp_.process);
    } else if (track == nullptr || !end_receive(track->receives, wc, lane_of(wc.qp_num))) {
        // With XRC, the completion does not say which SRQ it is from.
        for (auto& [srq, spans] : srqs_) {
            if (end_receive(spans, wc, stamp_.process)) {
                return;
            }
        }
    }
}

void Timeline::destroyed(const void* queue) {
    if (auto srq = srqs_.extract(queue)) {
        end_all(srq.mapped(), stamp_.process);
    } else if (auto qp = tracks_.extract(queue)) {
        Track& track = qp.mapped();
        by_number_.erase(track.key);
        end_all(track.sends, lane_of(track.key.second));
        end_all(track.receives, lane_of(track.key.second));
    }
}

// Requests overlap without nesting, which only asynchronous events may do.
void Timeline::begin(Spans& spans, std::string name, const SendRequest& request, pid_t lane) {
    // With the time, it differs from those of a program that this process ran before.
    std::string id = fmt::format("{}.{:x}.{}", stamp_.process,
                                 stamp_.time.time_since_epoch().count() % 0x10000, ++spans_made_);
    out_ += fmt::format(R"({},"cat":"request","id":"{}",{}}}}})",
                        open_event(name, 'b', stamp_.process, lane, stamp_.time), id,
                        open_arguments({URXE_FIELD(request, wr_id)}));
    spans.push_back({std::move(name), std::move(id), request.wr_id, request.is_signalled});
}

void Timeline::end(const Span& span, const Fields& outcome, pid_t lane) {
    out_ += fmt::format(R"({},"cat":"request","id":"{}",{}}}}})",
                        open_event(span.name, 'e', stamp_.process, lane, stamp_.time), span.id,
                        open_arguments(outcome));
}

void Timeline::end_all(Spans& spans, pid_t lane) {
    for (const Span& span : std::exchange(spans, {})) {
        end(span, {{"status", "discarded"}}, lane);
    }
}

bool Timeline::end_receive(Spans& spans, const ibv_wc& wc, pid_t lane) {
    const auto found = std::ranges::find(spans, wc.wr_id, &Span::wr_id);
    if (found == spans.end()) {
        return false;
    }
    end(*found, fields_of(wc), lane);
    spans.erase(found);
    return true;
}

// A completion also stands for the unsignalled requests before its own.
void Timeline::end_sends(Track& track, const ibv_wc& wc) {
    const auto own = std::ranges::find_if(track.sends, [&](const Span& span) {
        return span.wr_id == wc.wr_id && (span.is_signalled || wc.status != IBV_WC_SUCCESS);
    });
    if (own == track.sends.end()) {
        return;
    }
    for (auto earlier = track.sends.begin(); earlier != own; ++earlier) {
        end(*earlier, {{"status", "unsignalled"}}, lane_of(wc.qp_num));
    }
    end(*own, fields_of(wc), lane_of(wc.qp_num));
    track.sends.erase(track.sends.begin(), std::next(own));
}

// An arrow holds on to a slice, so a moment on the QP's track is one: 2 ns long, and clear of the
// last.
void Timeline::mark(std::uint32_t qp, std::string_view name, const Fields& fields) {
    last_mark_ = std::max(stamp_.time, last_mark_ + std::chrono::nanoseconds(4));
    out_ += fmt::format(R"({},"cat":"qp","dur":0.002,{}}}}})",
                        open_event(name, 'X', stamp_.process, lane_of(qp), last_mark_),
                        open_arguments(fields));
}

// From or to the last mark. The id is small enough for a JavaScript number.
void Timeline::arrow(char phase, std::uint32_t qp, std::uint64_t stream, std::uint64_t nth) {
    out_ += fmt::format(R"({},"cat":"message","id":{},"bp":"e"}})",
                        open_event("message", phase, stamp_.process, lane_of(qp), last_mark_),
                        (stream >> 13) + nth);
}

}  // namespace urxe::provider::trace
