// The verbs that post, poll, or end requests. These also feed the timeline.
#include "verbs_provider/abi/library.h"
#include "verbs_provider/trace/timeline.h"
#include "verbs_provider/trace/traced.h"
#include "verbs_provider/trace/wrappers.h"
#include "verbs_provider/verbs/cq.h"
#include "verbs_provider/verbs/qp.h"

#include <algorithm>
#include <cstdint>
#include <span>
#include <string>
#include <utility>

namespace urxe::provider::trace {
namespace {

// Writes the call, and gives the timeline if there is one and the call has succeeded.
Timeline* finish(Turn& turn, Call call, int error) {
    call.result = status_text(error);
    turn.write(call);
    return error == 0 ? turn.timeline() : nullptr;
}

// Posting

// Records a list of requests up to the one that was refused, and gives `accepted` those before
// that.
template <auto wrapper, class Queue, class Request>
int post_list(Call call, Queue* queue, Request* first, Request** bad, const auto& describe,
              const auto& accepted) {
    Request* refused = nullptr;
    const auto record = [&](Turn& turn, int error) {
        std::string list;
        bool is_accepted = error == 0 || refused != nullptr;
        for (const Request* wr = first; wr != nullptr && is_accepted; wr = wr->next) {
            list += (list.empty() ? "" : ", ") + describe(*wr);
            is_accepted = wr != refused;
            if (Timeline* timeline = is_accepted ? turn.timeline() : nullptr) {
                accepted(*timeline, *wr);
            }
        }
        call.arguments = {field(std::is_same_v<Queue, ibv_qp> ? "qp" : "srq", queue),
                          {"wr", "[" + list + "]"}};
        finish(turn, std::move(call), error);
    };
    const int error =
        in_turn([&] { return wrapped<wrapper>.load()(queue, first, &refused); }, record);
    if (refused != nullptr && bad != nullptr) {
        *bad = refused;
    }
    return error;
}

bool has_signal_flag(unsigned flags) {
    return (flags & IBV_SEND_SIGNALED) != 0;
}

int traced_post_send(ibv_qp* qp, ibv_send_wr* first, ibv_send_wr** bad) {
    return post_list<traced_post_send>(
        {.name = "ibv_post_send"}, qp, first, bad,
        [&](const ibv_send_wr& wr) { return show(wr, qp->qp_type); },
        [&](Timeline& timeline, const ibv_send_wr& wr) {
            timeline.posted(*qp, {wr.wr_id, wr.opcode, has_signal_flag(wr.send_flags),
                                  qp->qp_type == IBV_QPT_UD ? wr.wr.ud.remote_qpn : 0});
        });
}

template <class Queue>
int traced_post_recv(Queue* queue, ibv_recv_wr* first, ibv_recv_wr** bad) {
    return post_list<&traced_post_recv<Queue>>(
        {.name = std::is_same_v<Queue, ibv_qp> ? "ibv_post_recv" : "ibv_post_srq_recv"}, queue,
        first, bad, [](const ibv_recv_wr& wr) { return show(wr); },
        [&](Timeline& timeline, const ibv_recv_wr& wr) {
            timeline.posted_receive(*queue, wr.wr_id);
        });
}

int traced_bind_mw(ibv_qp* qp, ibv_mw* mw, ibv_mw_bind* bind) {
    Call call = {.name = "ibv_bind_mw"};
    return in_turn([&] { return wrapped<traced_bind_mw>.load()(qp, mw, bind); },
                   [&](Turn& turn, int error) {
                       call.arguments = {field("qp", qp), field("mw", mw), field("mw_bind", bind)};
                       if (Timeline* timeline = finish(turn, call, error)) {
                           timeline->posted(*qp, {bind->wr_id, IBV_WR_BIND_MW,
                                                  has_signal_flag(bind->send_flags)});
                       }
                   });
}

// Posting with ibv_wr_*

// `change` is given the requests of the QP's batch.
void record_step(Call call, ibv_qp_ex* qp, const auto& change) {
    call.arguments.insert(call.arguments.begin(), field("qp", qp));
    Turn turn;
    turn.write(call);
    if (Timeline* timeline = turn.timeline()) {
        change(timeline->batch(qp->qp_base));
    }
}

constexpr int no_request = -1;

// It adds a request with that opcode, or else only sets something.
template <VerbName signature, int opcode, class... Args>
void traced_step(ibv_qp_ex* qp, Args... arguments) {
    wrapped<&traced_step<signature, opcode, Args...>>.load()(qp, arguments...);
    quietly([&] {
        Call call = {.name = verb_in(signature.text.data())};
        if (opcode != no_request) {
            call.arguments = {URXE_FIELD(*qp, wr_id), URXE_FIELD(*qp, wr_flags)};
        }
        if constexpr (sizeof...(Args) > 0) {
            add_arguments(call, signature.text.data(), Direction::in, arguments...);
        }
        record_step(std::move(call), qp, [&]([[maybe_unused]] std::vector<SendRequest>& batch) {
            if constexpr (opcode != no_request) {
                batch.push_back(
                    {qp->wr_id, static_cast<ibv_wr_opcode>(opcode), has_signal_flag(qp->wr_flags)});
            }
        });
    });
}

template <VerbName signature, int opcode = no_request, class... Args>
void wrap_step(void (*&slot)(ibv_qp_ex*, Args...)) {
    wrap_slot<&traced_step<signature, opcode, Args...>>(slot);
}

void traced_start(ibv_qp_ex* qp) {
    wrapped<traced_start>.load()(qp);
    quietly([&] { record_step({.name = "ibv_wr_start"}, qp, [](auto& batch) { batch.clear(); }); });
}

void traced_set_ud_addr(ibv_qp_ex* qp, ibv_ah* ah, std::uint32_t number, std::uint32_t qkey) {
    wrapped<traced_set_ud_addr>.load()(qp, ah, number, qkey);
    quietly([&] {
        const Fields fields = {field("ah", ah), field("remote_qpn", number),
                               field("remote_qkey", qkey)};
        record_step({"ibv_wr_set_ud_addr", fields}, qp, [&](auto& batch) {
            if (!batch.empty()) {
                batch.back().remote_qpn = number;
            }
        });
    });
}

void traced_set_sge_list(ibv_qp_ex* qp, std::size_t count, const ibv_sge* sges) {
    wrapped<traced_set_sge_list>.load()(qp, count, sges);
    quietly([&] {
        const Field list = count <= limits::max_sge ? field("sg_list", std::span(sges, count))
                                                    : field("num_sge", count);
        Turn().write({"ibv_wr_set_sge_list", {field("qp", qp), list}});
    });
}

int traced_complete(ibv_qp_ex* qp) {
    Call call = {.name = "ibv_wr_complete"};
    return in_turn(
        [&] { return wrapped<traced_complete>.load()(qp); },
        [&](Turn& turn, int error) {
            call.arguments = {field("qp", qp)};
            if (Timeline* timeline = finish(turn, call, error)) {
                for (const SendRequest& request : std::exchange(timeline->batch(qp->qp_base), {})) {
                    timeline->posted(qp->qp_base, request);
                }
            }
        });
}

// Polling

void record_completions(const Call& call, const ibv_context* context,
                        std::span<const ibv_wc> completions) {
    Turn turn;
    turn.write(call);
    for (const ibv_wc& wc : completions) {
        turn.write({"completion", fields_of(wc)});
        if (Timeline* timeline = turn.timeline()) {
            timeline->completed(context, wc);
        }
    }
}

int traced_poll_cq(ibv_cq* cq, int most, ibv_wc* completions) {
    const Time began = std::chrono::steady_clock::now();
    const int count = wrapped<traced_poll_cq>.load()(cq, most, completions);
    const auto describe = [&] {
        return Call{"ibv_poll_cq",
                    {field("cq", cq), field("num_entries", most)},
                    count < 0 ? failure_text(-count) : std::to_string(count),
                    began};
    };
    if (count == 0) {
        record_empty(reinterpret_cast<std::uintptr_t>(cq), describe);
    } else {
        quietly([&] {
            record_completions(describe(), cq->context, std::span(completions, std::max(count, 0)));
        });
    }
    return count;
}

int record_extended_poll(std::string_view verb, Time began, ibv_cq_ex* cq, int error) {
    const auto describe = [&] { return Call{verb, {field("cq", cq)}, status_text(error), began}; };
    if (error == ENOENT && verb == "ibv_start_poll") {
        record_empty(reinterpret_cast<std::uintptr_t>(cq), describe);
    } else {
        quietly([&] {
            record_completions(describe(), cq->context,
                               std::span(&CqHandle::of(*cq).current.wc, error == 0 ? 1 : 0));
        });
    }
    return error;
}

int traced_start_poll(ibv_cq_ex* cq, ibv_poll_cq_attr* attributes) {
    const Time began = std::chrono::steady_clock::now();
    return record_extended_poll("ibv_start_poll", began, cq,
                                wrapped<traced_start_poll>.load()(cq, attributes));
}

int traced_next_poll(ibv_cq_ex* cq) {
    const Time began = std::chrono::steady_clock::now();
    return record_extended_poll("ibv_next_poll", began, cq, wrapped<traced_next_poll>.load()(cq));
}

void traced_end_poll(ibv_cq_ex* cq) {
    record_call("ibv_end_poll(cq)", wrapped<traced_end_poll>.load(), cq);
}

// Ending requests

int traced_modify_qp(ibv_qp* qp, ibv_qp_attr* attributes, int mask) {
    Call call = {.name = "ibv_modify_qp"};
    const int error = wrapped<traced_modify_qp>.load()(qp, attributes, mask);
    quietly([&] {
        call.arguments = {field("qp", qp),
                          {"attr", attributes != nullptr ? show(*attributes, mask) : "NULL"},
                          field("attr_mask", mask)};
        Turn turn;
        if (Timeline* timeline = finish(turn, call, error)) {
            timeline->modified(*qp, *attributes, mask);
        }
    });
    return error;
}

template <class Queue>
int traced_destroy(Queue* queue) {
    constexpr bool is_qp = std::is_same_v<Queue, ibv_qp>;
    Call call = {.name = is_qp ? "ibv_destroy_qp" : "ibv_destroy_srq"};
    quietly([&] { call.arguments = {field(is_qp ? "qp" : "srq", queue)}; });
    const int error = wrapped<&traced_destroy<Queue>>.load()(queue);
    quietly([&] {
        Turn turn;
        if (Timeline* timeline = finish(turn, call, error)) {
            timeline->destroyed(queue);
        }
    });
    return error;
}

}  // namespace

void wrap_work(abi::OpTable& ops) {
    wrap_op<traced_post_send>(ops, "post_send");
    wrap_op<&traced_post_recv<ibv_qp>>(ops, "post_recv");
    wrap_op<&traced_post_recv<ibv_srq>>(ops, "post_srq_recv");
    wrap_op<traced_bind_mw>(ops, "bind_mw");
    wrap_op<traced_poll_cq>(ops, "poll_cq");
    wrap_op<traced_modify_qp>(ops, "modify_qp");
    wrap_op<&traced_destroy<ibv_qp>>(ops, "destroy_qp");
    wrap_op<&traced_destroy<ibv_srq>>(ops, "destroy_srq");
}

void wrap_members(ibv_cq_ex& cq) {
    wrap_slot<traced_start_poll>(cq.start_poll);
    wrap_slot<traced_next_poll>(cq.next_poll);
    wrap_slot<traced_end_poll>(cq.end_poll);
}

void wrap_members(ibv_qp& qp) {
    QpHandle& ex = QpHandle::of(reinterpret_cast<ibv_qp_ex&>(qp));
    if (ex.wr_start == nullptr) {
        return;
    }
    wrap_slot<traced_start>(ex.wr_start);
    wrap_slot<traced_complete>(ex.wr_complete);
    wrap_step<"ibv_wr_abort()">(ex.wr_abort);

    wrap_step<"ibv_wr_send()", IBV_WR_SEND>(ex.wr_send);
    wrap_step<"ibv_wr_send_imm(imm_data)", IBV_WR_SEND_WITH_IMM>(ex.wr_send_imm);
    wrap_step<"ibv_wr_send_inv(invalidate_rkey)", IBV_WR_SEND_WITH_INV>(ex.wr_send_inv);
    wrap_step<"ibv_wr_send_tso(hdr, hdr_sz, mss)", IBV_WR_TSO>(ex.wr_send_tso);
    wrap_step<"ibv_wr_rdma_read(rkey, remote_addr)", IBV_WR_RDMA_READ>(ex.wr_rdma_read);
    wrap_step<"ibv_wr_rdma_write(rkey, remote_addr)", IBV_WR_RDMA_WRITE>(ex.wr_rdma_write);
    wrap_step<"ibv_wr_rdma_write_imm(rkey, remote_addr, imm_data)", IBV_WR_RDMA_WRITE_WITH_IMM>(
        ex.wr_rdma_write_imm);
    wrap_step<"ibv_wr_atomic_cmp_swp(rkey, remote_addr, compare, swap)", IBV_WR_ATOMIC_CMP_AND_SWP>(
        ex.wr_atomic_cmp_swp);
    wrap_step<"ibv_wr_atomic_fetch_add(rkey, remote_addr, add)", IBV_WR_ATOMIC_FETCH_AND_ADD>(
        ex.wr_atomic_fetch_add);
    wrap_step<"ibv_wr_bind_mw(mw, rkey, bind_info)", IBV_WR_BIND_MW>(ex.wr_bind_mw);
    wrap_step<"ibv_wr_local_inv(invalidate_rkey)", IBV_WR_LOCAL_INV>(ex.wr_local_inv);

    wrap_slot<traced_set_ud_addr>(ex.wr_set_ud_addr);
    wrap_slot<traced_set_sge_list>(ex.wr_set_sge_list);
    wrap_step<"ibv_wr_set_xrc_srqn(remote_srqn)">(ex.wr_set_xrc_srqn);
    wrap_step<"ibv_wr_set_sge(lkey, addr, length)">(ex.wr_set_sge);
    wrap_step<"ibv_wr_set_inline_data(addr, length)">(ex.wr_set_inline_data);
    wrap_step<"ibv_wr_set_inline_data_list(num_buf, buf_list)">(ex.wr_set_inline_data_list);

    const auto& context = static_cast<const abi::Context&>(*qp.context);
    const auto late = abi::late_builders(context, ex);
    auto atomic_write =
        reinterpret_cast<void (*)(ibv_qp_ex*, std::uint32_t, std::uint64_t, void*)>(late[0]);
    auto flush = reinterpret_cast<void (*)(ibv_qp_ex*, std::uint32_t, std::uint64_t, std::size_t,
                                           std::uint8_t, std::uint8_t)>(late[1]);
    wrap_step<"ibv_wr_atomic_write(rkey, remote_addr, atomic_wr)", wr_atomic_write>(atomic_write);
    wrap_step<"ibv_wr_flush(rkey, remote_addr, len, type, level)", wr_flush>(flush);
    abi::extend(context, ex, reinterpret_cast<void*>(atomic_write), reinterpret_cast<void*>(flush));
}

}  // namespace urxe::provider::trace
