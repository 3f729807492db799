// How fast a QP sends its read responses. Nothing acknowledges those, so no window can clock them.
#pragma once

#include "rxe/shard.h"

#include <chrono>
#include <cstdint>

namespace urxe {

// Like a NIC, a QP begins at full speed. A loss or a congestion notification sets a rate, which
// then grows with each round trip, slowly at first, until it is no limit any more. The round trip
// is the time that a loss took to be heard of.
class Pace final : public Timer {
public:
    // `sender` is woken when it may go on.
    Pace(Shard& shard, Sender& sender) : shard_(shard), sender_(sender) {}

    [[nodiscard]] bool may_send() { return base_rate_ == 0 || is_due(); }
    // At most a millisecond's worth, which may be less than a packet.
    [[nodiscard]] std::uint32_t burst_limit() const;
    void on_sent(std::uint64_t bytes);

    void on_loss(std::uint64_t bytes_in_vain);
    void on_congestion();

    Time expire(Time now) override;

private:
    using Seconds = std::chrono::duration<double>;

    URXE_APART bool is_due();
    // After sending for so long since the last cut.
    [[nodiscard]] double rate_after(Seconds time) const;
    void restart_at(double rate);

    Shard& shard_;
    Sender& sender_;
    // Rates are in bytes a second.
    double base_rate_ = 0;    // as of the last cut. 0 is full speed
    std::uint64_t sent_ = 0;  // since then
    Seconds sending_time_{};  // likewise
    Seconds round_trip_ = std::chrono::microseconds(200);
    Time last_send_;
    Time next_send_;
    Time next_cut_;  // news before then is about the rate before the last cut
};

}  // namespace urxe
