// Shared receive queues, ordinary and XRC.
#pragma once

#include "rxe/cq.h"
#include "rxe/domain.h"
#include "rxe/queue/receive_queue.h"

namespace urxe {

struct SrqSpec {
    std::uint32_t max_wr = 0;
    std::uint32_t max_sge = 0;
    // Both for an XRC SRQ, else neither.
    Xrcd* xrcd = nullptr;
    Cq* cq = nullptr;
};

class Srq final : public Object, public ShardMember {
public:
    static constexpr Kind pool_kind = Kind::srq;

    static Result<Srq*> create(Pd& pd, const SrqSpec& spec);
    Srq(Pd& pd, const SrqSpec& spec);
    ~Srq() override;

    [[nodiscard]] std::uint32_t number() const { return index(); }
    [[nodiscard]] const Pd& pd() const { return *pd_; }
    [[nodiscard]] const Xrcd* xrcd() const { return xrcd_.get(); }
    [[nodiscard]] const Cq* cq() const { return cq_.get(); }

    [[nodiscard]] ibv_srq_attr query() const {
        return {queue_.capacity(), queue_.max_sge(), limit_};
    }
    Status modify(const ibv_srq_attr& attributes, int mask);

    // Posts this one request, not those that follow it.
    Status post(const ibv_recv_wr& wr) { return queue_.post(wr); }

    [[nodiscard]] std::uint32_t size() const { return queue_.size(); }
    [[nodiscard]] const ReceiveQueue& queue() const { return queue_; }
    // The queue must not be empty.
    void take(ReceiveRequest& request);
    // Completes a receive on an XRC SRQ's own CQ. False if that has overrun.
    [[nodiscard]] bool complete(const ibv_wc& wc, bool solicited) {
        return cq_->push(wc, solicited, completions_);
    }

private:
    Ref<Pd> pd_;
    Ref<Xrcd> xrcd_;
    Ref<Cq> cq_;
    ReceiveQueue queue_;
    CompletionSource completions_;
    std::uint32_t limit_ = 0;  // armed unless 0
};

}  // namespace urxe
