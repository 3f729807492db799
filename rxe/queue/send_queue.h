// A QP's send requests, from their posting until their completions are polled.
#pragma once

#include "rxe/ah.h"
#include "rxe/cq.h"
#include "rxe/profile.h"
#include "rxe/queue/send_wqe.h"

#include <map>
#include <optional>
#include <string>
#include <vector>

namespace urxe {

// What an ibv_send_wr names by handle, or has no field for. Only its opcode's part is read.
struct SendExtras {
    const Ah* ah = nullptr;  // on a UD QP
    const Mw* mw = nullptr;  // IBV_WR_BIND_MW
    const Mr* mr = nullptr;  // IBV_WR_BIND_MW, wr_register

    struct Registration {
        PageList pages;
        std::uint8_t tag = 0;  // the low byte of the new key
        unsigned access = 0;
    };
    const Registration* registration = nullptr;  // wr_register
    const FlushRequest* flush = nullptr;         // wr_flush, whose key and address are in wr.rdma
};

// Positions are counters that wrap. In order: released, head (the oldest request that is not
// complete), tail (the end of what is posted), and the end of what is staged.
class SendQueue {
public:
    SendQueue(ibv_qp_type type, const ibv_qp_cap& capabilities, const Profile& profile);

    [[nodiscard]] std::uint32_t capacity() const { return slots_.capacity(); }
    [[nodiscard]] std::uint32_t max_sge() const { return max_sge_; }
    [[nodiscard]] std::uint32_t max_inline() const { return max_inline_; }

    [[nodiscard]] std::uint32_t head() const { return head_; }
    [[nodiscard]] std::uint32_t tail() const { return tail_; }
    [[nodiscard]] std::uint32_t size() const { return tail_ - head_; }
    [[nodiscard]] bool empty() const { return head_ == tail_; }
    SendWqe& operator[](std::uint32_t position) const { return slots_[position]; }
    [[nodiscard]] SendWqe& front() const { return slots_[head_]; }

    // Messages are cut into packets of 2^mtu_shift bytes.
    Status stage(const ibv_send_wr& wr, const SendExtras& extras, unsigned mtu_shift);
    // The same for a request that may be plain. Null, with nothing changed, if it needs `stage`.
    const SendWqe* stage_plain(const ibv_send_wr& wr, std::uint32_t mtu);
    void commit() { tail_ = staged_; }
    void abort();

    // Whether it is full of unsignalled requests, so that no completion will ever free a slot.
    [[nodiscard]] bool is_stuck() const;

    void pop() {
        if (fault_ || !pages_.empty()) [[unlikely]] {
            forget(head_);
        }
        ++head_;
    }
    void reset();
    CompletionSource& completions() { return completions_; }

    // A request that cannot be carried out. It completes when all before it have.
    struct Fault {
        std::uint32_t position;
        ibv_wc_status status;
        std::string reason;
    };
    // Only the earliest matters: all behind it are flushed.
    URXE_COLD void set_fault(Fault fault);
    [[nodiscard]] std::uint32_t last_staged() const { return staged_ - 1; }
    [[nodiscard]] const Fault* fault_at(std::uint32_t position) const {
        return fault_ && fault_->position == position ? &*fault_ : nullptr;
    }

    [[nodiscard]] std::span<const std::uint64_t> pages_at(std::uint32_t position) const {
        return pages_.at(position);
    }

private:
    [[nodiscard]] bool is_full() const { return staged_ - completions_.released == capacity(); }
    [[nodiscard]] Status check(const ibv_send_wr& wr, const WorkInfo& info) const;
    Status fill_data(SendWqe& wqe, const ibv_send_wr& wr);
    Status fill_operands(SendWqe& wqe, const ibv_send_wr& wr, const SendExtras& extras);
    URXE_APART Status fill_registration(SendWqe& wqe, const SendExtras& extras);
    URXE_APART void forget(std::uint32_t position);

    ibv_qp_type type_;
    std::uint32_t max_sge_;
    std::uint32_t max_inline_;
    Slots<SendWqe> slots_;
    CompletionSource completions_;
    std::uint32_t head_ = 0;
    std::uint32_t tail_ = 0;
    std::uint32_t staged_ = 0;
    std::uint64_t next_packet_ = 0;  // of the next request to be staged
    std::optional<Fault> fault_;
    std::map<std::uint32_t, std::vector<std::uint64_t>> pages_;
};

}  // namespace urxe
