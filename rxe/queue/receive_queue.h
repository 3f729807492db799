// Receive requests that wait for messages, in a QP or an SRQ.
#pragma once

#include "base/error.h"
#include "rxe/limits.h"
#include "rxe/queue/slots.h"
#include "rxe/verbs.h"

#include <array>
#include <span>
#include <utility>

namespace urxe {

// A request that has left its queue, for the message that is arriving.
struct ReceiveRequest {
    std::uint64_t wr_id;
    std::uint64_t capacity;  // in bytes
    std::uint32_t sge_count;
    std::array<ibv_sge, limits::max_sge> sge_storage;

    [[nodiscard]] std::span<const ibv_sge> sges() const { return {sge_storage.data(), sge_count}; }
};

class ReceiveQueue {
public:
    // Its size is rounded up, but not beyond `most_wr`.
    ReceiveQueue(std::uint32_t max_wr, std::uint32_t most_wr, std::uint32_t max_sge)
        : slots_(max_wr, most_wr, max_sge * sizeof(ibv_sge)), max_sge_(max_sge) {}

    [[nodiscard]] std::uint32_t capacity() const { return slots_.capacity(); }
    [[nodiscard]] std::uint32_t max_sge() const { return max_sge_; }
    [[nodiscard]] std::uint32_t size() const { return tail_ - head_; }
    [[nodiscard]] bool empty() const { return head_ == tail_; }
    [[nodiscard]] std::uint32_t taken() const { return head_; }  // a running count

    // Posts this one request, not those that follow it.
    Status post(const ibv_recv_wr& wr);
    // The queue must not be empty.
    void take(ReceiveRequest& request);
    void pop() { ++head_; }

    // The wr_id and the scatter list of the request that is `nth` in line.
    [[nodiscard]] std::pair<std::uint64_t, std::span<const ibv_sge>> peek(std::uint32_t nth) const {
        Entry& entry = slots_[head_ + nth];
        return {entry.wr_id, {entry.sges(), entry.sge_count}};
    }

    // `max_wr` is at least `size()`.
    void resize(std::uint32_t max_wr, std::uint32_t most_wr);
    void clear() { head_ = tail_; }

private:
    struct Entry {
        std::uint64_t wr_id;
        std::uint32_t sge_count;

        ibv_sge* sges() { return reinterpret_cast<ibv_sge*>(this + 1); }
    };

    void append(std::uint64_t wr_id, std::span<const ibv_sge> sges);

    Slots<Entry> slots_;
    std::uint32_t max_sge_;
    std::uint32_t head_ = 0;
    std::uint32_t tail_ = 0;
};

}  // namespace urxe
