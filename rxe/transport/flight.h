// Which of a reliable QP's packets are sent, and which acknowledged.
#pragma once

#include "rxe/transport/request.h"

namespace urxe {

// Packets go by their 64-bit numbers: acked <= next <= sent. `next` is behind `sent` only while
// the QP goes back over what was lost.
class Flight {
public:
    explicit Flight(Qp& qp) : qp_(qp) {}
    Flight(const Flight&) = delete;
    Flight& operator=(const Flight&) = delete;
    ~Flight() { abandon(); }

    void start(Psn first) { first_psn_ = first; }
    // Gives up its share of the window for good.
    void abandon();

    [[nodiscard]] std::uint64_t acked() const { return acked_; }
    [[nodiscard]] std::uint64_t next() const { return next_; }
    [[nodiscard]] std::uint64_t sent() const { return sent_; }
    [[nodiscard]] bool is_idle() const { return acked_ == sent_; }
    [[nodiscard]] bool has_begun_request() const;
    [[nodiscard]] Psn psn_of(std::uint64_t packet) const {
        return first_psn_ + static_cast<std::uint32_t>(packet);
    }

    // The position of the request that `next` belongs to.
    [[nodiscard]] std::uint32_t cursor() const { return cursor_; }
    // Reads and atomics between `acked` and `next`.
    [[nodiscard]] std::uint32_t rd_atomics() const { return rd_atomics_; }

    // Whether one may lie anywhere between `acked` and `sent`.
    [[nodiscard]] bool may_await_answer() const { return rd_atomics_ > 0 || next_ < sent_; }

    // Between `acked` and `sent`.
    [[nodiscard]] bool has_long_read() const { return long_read_end_ > acked_; }

    // Each long read takes a place in the window, and keeps it when the QP goes back. The peer
    // sends useless responses until the read is repeated, so that must not wait for a place.
    [[nodiscard]] bool has_place_for_long_read() const { return long_reads_ < read_places_; }

    // The part at `next` is leaving.
    void advance(const SendWqe& wqe, const Part& part);
    // The same for a plain request that leaves for the first time.
    void advance_over_plain(const SendWqe& wqe) {
        const std::uint64_t cost = CongestionWindow::cost(1, wqe.length);
        window().take(cost);
        cost_ += cost;
        sent_ = ++next_;
        ++cursor_;
    }
    void skip_local_request() { ++cursor_; }

    // All before `packet` has arrived.
    void acknowledge(std::uint64_t packet);
    // The same by an answer to the oldest request.
    void take_answer(const SendWqe& wqe, const Part& part);
    // Completes the requests that are done, and fails one that cannot be.
    void retire();

    void go_back();

    // A stalled QP sends nothing new until it is answered, and others may use its share of the
    // window meanwhile.
    [[nodiscard]] bool is_stalled() const { return stalled_; }
    void stall();
    void end_stall();
    // Frees the places of its long reads for other QPs. `stall` alone keeps them.
    void give_up_long_reads();
    // A probe of a stalled QP counts against the window until the next `stall` or `end_stall`.
    void charge_probe(std::uint64_t cost);

private:
    [[nodiscard]] CongestionWindow& window() const { return qp_.path().window(); }

    Qp& qp_;
    Psn first_psn_;
    std::uint64_t acked_ = 0;
    std::uint64_t next_ = 0;
    std::uint64_t sent_ = 0;
    std::uint64_t long_read_end_ = 0;
    std::uint64_t cost_ = 0;  // of the packets between acked and next
    std::uint64_t probe_cost_ = 0;
    std::uint32_t cursor_ = 0;
    std::uint32_t rd_atomics_ = 0;
    std::int32_t long_reads_ = 0;   // between acked and next
    std::int32_t read_places_ = 0;  // that it has in the window for them
    bool stalled_ = false;
};

}  // namespace urxe
