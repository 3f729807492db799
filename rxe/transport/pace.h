// How fast read responses go to one peer. Nothing acknowledges them, so no window can clock them.
#pragma once

#include "rxe/transport/timers.h"

#include <chrono>
#include <cstdint>

namespace urxe {

// Like a NIC, a path begins at full speed. A loss or a congestion notification sets a rate, which
// then grows with each round trip, slowly at first, until it is no limit any more. The round trip
// is the time that it took to send what was on its way when a loss was heard of.
class Pace final : public Timer {
public:
    // One QP's part of the path's bytes, since it last began to answer.
    struct Share {
        std::uint64_t bytes = 0;
        std::uint64_t begin = 0;  // positions among all of the path's bytes
        std::uint64_t end = 0;
    };

    // If not, it starts a timer, so that the shard asks again when it may.
    [[nodiscard]] bool may_send(Timers& timers) { return base_rate_ == 0 || is_due(timers); }
    // At most a millisecond's worth, which may be less than a packet.
    [[nodiscard]] std::uint32_t burst_limit() const;
    void on_sent(Share& share, std::uint64_t bytes, Time now);

    // The QP is asked again for its last `bytes_in_vain`.
    void on_loss(const Share& share, std::uint64_t bytes_in_vain, Time now);
    void on_congestion(Time now);

    Time expire(Time now) override { return now < next_send_ ? next_send_ : never; }

private:
    using Seconds = std::chrono::duration<double>;

    URXE_APART bool is_due(Timers& timers);
    // After sending for so long since the last cut.
    [[nodiscard]] double rate_after(Seconds time) const;
    void cut_to(double rate);

    // Rates are in bytes a second.
    double base_rate_ = 0;  // as of the last cut. 0 is full speed
    std::uint64_t position_ = 0;
    std::uint64_t position_at_cut_ = 0;
    Seconds sending_time_{};  // since then
    Seconds round_trip_ = std::chrono::microseconds(200);
    Time next_send_;
    Time last_cut_for_marks_;
};

}  // namespace urxe
