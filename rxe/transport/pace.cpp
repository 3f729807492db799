#include "rxe/transport/pace.h"

#include "rxe/wire/burst.h"

#include <algorithm>

namespace urxe {
namespace {

// About what one core can send. The first cut starts from here.
constexpr double full_rate = 3e9;
// A packet leaves well within the shortest ACK timeout.
constexpr double least_rate = 1e6;
// A loss with no more than this in flight was not caused by a queue.
constexpr double harmless_flight = 32 * 1024;
constexpr double round_trips_to_double = 12;
// Additive increase, as in a congestion window, so that several senders get fair shares.
constexpr double bytes_more_each_round_trip = 2048;
constexpr double mildest_cut = 0.7;
constexpr double harshest_cut = 0.25;
// Timers fire late, and the rate should not suffer from it.
constexpr Duration most_catching_up = std::chrono::microseconds(250);
constexpr Duration shortest_round_trip = std::chrono::microseconds(50);
constexpr Duration longest_round_trip = std::chrono::milliseconds(200);

}  // namespace

double Pace::rate_after(Seconds time) const {
    if (base_rate_ == 0) {
        return full_rate;
    }
    const double round_trips = std::max(time / round_trip_, 0.0);
    const double age = round_trips / round_trips_to_double;
    return std::min(base_rate_ * (1 + age * age * age) +
                        round_trips * bytes_more_each_round_trip / round_trip_.count(),
                    full_rate);
}

std::uint32_t Pace::burst_limit() const {
    return base_rate_ == 0 ? max_burst_bytes
                           : static_cast<std::uint32_t>(rate_after(sending_time_) / 1000);
}

bool Pace::is_due(Timers& timers) {
    if (timers.now() >= next_send_) {
        return true;
    }
    if (!is_linked()) {
        timers.start(*this);
    }
    return false;
}

void Pace::on_sent(Share& share, std::uint64_t bytes, Time now) {
    share.begin = share.bytes == 0 ? position_ : share.begin;
    share.bytes += bytes;
    share.end = position_ += bytes;
    if (base_rate_ == 0) [[likely]] {
        return;
    }
    const double rate = rate_after(sending_time_);
    const Seconds takes(static_cast<double>(bytes) / rate);
    sending_time_ += takes;
    next_send_ =
        std::max(next_send_, now - most_catching_up) + std::chrono::duration_cast<Duration>(takes);
    if (rate == full_rate) {
        base_rate_ = 0;
    }
}

// Cuts the rate at which the lost packet was sent. The less has arrived since the last cut, the
// harsher this one is. A packet that was sent before the last cut is ignored.
void Pace::on_loss(const Share& share, std::uint64_t bytes_in_vain, Time now) {
    const double spread = share.bytes == 0 ? 1
                                           : static_cast<double>(share.end - share.begin) /
                                                 static_cast<double>(share.bytes);
    const double since_loss =
        static_cast<double>(position_ - share.end) + spread * static_cast<double>(bytes_in_vain);
    const auto since_cut = static_cast<double>(position_ - position_at_cut_);
    if (since_loss <= harmless_flight || since_loss > since_cut) {
        return;
    }
    const Seconds age(since_loss / rate_after(sending_time_));
    const double arrived = 1 - since_loss / since_cut;
    cut_to(rate_after(sending_time_ - age) *
           std::min(harshest_cut + (1 - harshest_cut) * arrived, mildest_cut));
    // A loss that only a timeout has found looks far older than a round trip.
    round_trip_ = std::clamp<Seconds>(std::clamp(age, round_trip_ / 2, round_trip_ * 4),
                                      shortest_round_trip, longest_round_trip);
    // The queue is full now, and the first packet must not be lost again.
    next_send_ = now + std::chrono::duration_cast<Duration>(std::min(age, round_trip_) / 4);
}

void Pace::on_congestion(Time now) {
    if (now - last_cut_for_marks_ >= round_trip_) {
        cut_to(rate_after(sending_time_) * mildest_cut);
        last_cut_for_marks_ = now;
    }
}

void Pace::cut_to(double rate) {
    base_rate_ = std::max(rate, least_rate);
    position_at_cut_ = position_;
    sending_time_ = {};
}

}  // namespace urxe
