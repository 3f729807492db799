// Queue pairs: their queues and their state machine. What travels is the transport's business.
#pragma once

#include "rxe/counters.h"
#include "rxe/qp_report.h"
#include "rxe/queue/send_queue.h"
#include "rxe/srq.h"

#include <atomic>
#include <memory>
#include <string_view>

namespace urxe {

class Responder;
class Transport;

struct QpSpec {
    ibv_qp_type type = IBV_QPT_RC;
    Pd* pd = nullptr;      // all types but XRC_RECV
    Xrcd* xrcd = nullptr;  // XRC_RECV, which has neither queues nor CQs
    Cq* send_cq = nullptr;
    Cq* recv_cq = nullptr;  // ignored for XRC_SEND
    Srq* srq = nullptr;
    ibv_qp_cap capabilities{};
    bool signal_all = false;
};

// The route of a connected QP with this address vector.
Result<Route> resolve_peer(Device& device, const ibv_ah_attr& vector);

class Qp final : public Object {
public:
    static constexpr Kind pool_kind = Kind::qp;

    static Result<Qp*> create(Context& context, const QpSpec& spec);
    Qp(Context& context, Shard& shard, const QpSpec& spec);
    ~Qp() override;

    [[nodiscard]] Qpn number() const { return Qpn(alias_ != 0 ? alias_ : index()); }
    [[nodiscard]] Shard& shard() const { return shard_; }
    [[nodiscard]] ibv_qp_type type() const { return type_; }
    [[nodiscard]] ibv_qp_state state() const { return attributes_.qp_state; }
    [[nodiscard]] bool signals_all() const { return signal_all_; }
    [[nodiscard]] ibv_qp_cap capabilities() const;

    // A refusal changes nothing.
    Status modify(const ibv_qp_attr& attributes, int mask);
    [[nodiscard]] ibv_qp_attr query() const;
    [[nodiscard]] QpReport report() const;
    [[nodiscard]] const Cq* send_cq() const { return send_cq_.get(); }
    [[nodiscard]] const Cq* recv_cq() const { return recv_cq_.get(); }
    [[nodiscard]] std::uint32_t unpolled_receives() const { return receive_completions_.unpolled; }
    [[nodiscard]] const Transport* transport() const { return transport_.get(); }  // from RTR on

    // These take one request, not those that follow it. Staged requests start only when they are
    // committed, and must be committed or aborted before any other call.
    Status stage_send(const ibv_send_wr& wr, const SendExtras& extras = {});
    void commit_sends();
    void abort_sends() { send_queue_.abort(); }
    // Stages and commits a request that has no extras.
    Status post_send(const ibv_send_wr& wr);
    Status post_receive(const ibv_recv_wr& wr);

    // Called after a request is staged. A responder in this process answers each read during its
    // post, so it never sees too many at once. This flags it where hardware would have.
    void watch_read_depth();

    // Moves to the error state, and raises `event`.
    URXE_COLD void fail_with(ibv_event_type event, std::string_view reason);

    // Moves to the error state, and lets go of every path: the links are about to close.
    void disconnect();

    // An XRC_RECV QP can stand for a target that is kept elsewhere, and shows that one's number.
    void stand_for(Qpn target) { alias_ = target.value(); }
    // Takes over the attributes of that target, which is connected, and is then ready to receive.
    Status mirror(const ibv_qp_attr& attributes, const Route& route);
    Responder& responder();  // after `mirror`

    // The rest is for the transport.

    [[nodiscard]] const ibv_qp_attr& attributes() const { return attributes_; }
    [[nodiscard]] const Route& route() const { return route_; }
    [[nodiscard]] Qpn peer() const { return Qpn(attributes_.dest_qp_num); }
    [[nodiscard]] unsigned mtu_shift() const { return mtu_shift_; }
    [[nodiscard]] std::uint32_t mtu() const { return 1U << mtu_shift_; }
    [[nodiscard]] Service service() const { return service_; }
    [[nodiscard]] const Pd& pd() const { return *pd_; }
    [[nodiscard]] const Xrcd* xrcd() const { return xrcd_.get(); }
    [[nodiscard]] Srq* srq() const { return srq_.get(); }
    SendQueue& send_queue() { return send_queue_; }
    ReceiveQueue& receive_queue() { return receive_queue_; }
    [[nodiscard]] Path& path() const { return *path_; }  // of a connected QP

    // Null unless the QP is reliable and answers under its own number.
    [[nodiscard]] OwedAck* owed_ack() const { return owed_ack_; }

    [[nodiscard]] bool can_send() const { return state() == IBV_QPS_RTS || state() == IBV_QPS_SQD; }

    // For a read or an atomic that arrives behind `unanswered` others: a quick test for whether it
    // may be refused, and the full check.
    [[nodiscard]] bool needs_admission(std::size_t unanswered) const {
        return has_profile_ || is_excess(unanswered);
    }
    URXE_APART Status admit(Operation operation, std::size_t unanswered);

    void receive(const Route& route, const Burst& burst);
    // Whether `receive` would pass a plain packet on without a drop, an event or a CNP. Only then
    // may `receive_plain` take its place.
    [[nodiscard]] bool takes_plain(const Route& route) const;
    void receive_plain(const PlainPacket& packet);

    // These complete the oldest send request. A failure stops the QP, or just the send queue of an
    // unreliable one.
    void complete_send();
    URXE_COLD void fail_send(ibv_wc_status status, std::string_view reason);
    // False if the CQ has overrun.
    [[nodiscard]] bool complete_receive(const ibv_wc& wc, bool solicited);
    [[nodiscard]] bool can_complete_receive() const { return recv_cq_->has_room(); }
    // Ends a drain, if nothing that was begun is left.
    void notice_drain();

    URXE_COLD void enter_error();
    void raise(ibv_event_type event) { context().events().async_event(event, this); }
    URXE_COLD void explain(std::string_view reason) const;

private:
    [[nodiscard]] std::optional<Counter> reason_to_drop(const Route& route,
                                                        const Header& header) const;
    [[nodiscard]] bool is_excess(std::size_t unanswered) const {
        return unanswered >= attributes_.max_dest_rd_atomic ||
               has_excess_reads_.load(std::memory_order_relaxed);
    }
    const SendWqe* stage_plain(const ibv_send_wr& wr);
    URXE_APART Status stage_and_commit(const ibv_send_wr& wr);
    Status stage(const ibv_send_wr& wr, const SendExtras& extras);
    URXE_APART Status stage_under_profile(const ibv_send_wr& wr, const SendExtras& extras);
    [[nodiscard]] URXE_APART Status check_under_profile(const ibv_recv_wr& wr) const;

    [[nodiscard]] bool is_from_peer(const Route& route) const {
        return route.source == route_.destination && route.destination == route_.source;
    }
    URXE_APART void on_marked_packet(const Header& header);
    URXE_APART void on_congestion_notification(const Route& route);
    Status connect(const ibv_qp_attr& wanted, unsigned mask);
    void enter(ibv_qp_state next);
    void reset();
    void purge_completions();
    URXE_COLD void explain_stuck_send_queue();
    [[nodiscard]] bool push_send_completion(ibv_wc_status status);
    URXE_COLD void flush_sends();
    URXE_COLD void flush_receives();

    Shard& shard_;
    ibv_qp_type type_;
    Service service_;
    bool signal_all_;
    bool has_profile_;
    std::atomic<bool> has_excess_reads_ = false;  // set by `watch_read_depth`, from any shard
    bool told_of_excess_reads_ = false;
    bool established_ = false;
    bool told_of_stuck_send_queue_ = false;
    unsigned mtu_shift_ = 8;
    std::uint32_t alias_ = 0;
    Ref<Pd> pd_;
    Ref<Xrcd> xrcd_;
    Ref<Cq> send_cq_;
    Ref<Cq> recv_cq_;
    Ref<Srq> srq_;
    ibv_qp_attr attributes_{};
    Route route_;
    SendQueue send_queue_;
    ReceiveQueue receive_queue_;
    CompletionSource receive_completions_;
    OwedAck* owed_ack_ = nullptr;
    Time next_notification_;  // of congestion
    std::shared_ptr<Path> path_;
    std::unique_ptr<Transport> transport_;  // from RTR on
};

}  // namespace urxe
