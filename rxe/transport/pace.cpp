#include "rxe/transport/pace.h"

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
// As a window grows, which makes the shares of several senders fair.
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

bool Pace::is_due() {
    if (shard_.timers().now() >= next_send_) {
        return true;
    }
    if (!is_linked()) {
        shard_.timers().start(*this);
    }
    return false;
}

Time Pace::expire(Time now) {
    if (now < next_send_) {
        return next_send_;
    }
    shard_.scheduler().wake(sender_);
    return never;
}

void Pace::on_sent(std::uint64_t bytes) {
    sent_ += bytes;
    last_send_ = shard_.timers().now();
    if (base_rate_ == 0) [[likely]] {
        return;
    }
    const double rate = rate_after(sending_time_);
    const Seconds takes(static_cast<double>(bytes) / rate);
    sending_time_ += takes;
    next_send_ = std::max(next_send_, last_send_ - most_catching_up) +
                 std::chrono::duration_cast<Duration>(takes);
    if (rate == full_rate) {
        base_rate_ = 0;
    }
}

// The rate at which the lost packet left is cut, the more the less has arrived since the last cut.
void Pace::on_loss(std::uint64_t bytes_in_vain) {
    const auto in_vain = static_cast<double>(std::min(bytes_in_vain, sent_));
    const Time now = shard_.timers().now();
    if (in_vain <= harmless_flight || now < next_cut_) {
        return;
    }
    const Seconds sent_in_vain_for(in_vain / rate_after(sending_time_));
    const double arrived = 1 - in_vain / static_cast<double>(sent_);
    restart_at(rate_after(sending_time_ - sent_in_vain_for) *
               std::min(harshest_cut + (1 - harshest_cut) * arrived, mildest_cut));
    round_trip_ = std::clamp<Seconds>(
        std::max<Seconds>(sent_in_vain_for + (now - last_send_), round_trip_ / 2),
        shortest_round_trip, longest_round_trip);
    // The queue is full now, and the first packet must not be lost again.
    next_send_ = last_send_ + std::chrono::duration_cast<Duration>(sent_in_vain_for / 4);
    next_cut_ = now + std::chrono::duration_cast<Duration>(round_trip_ / 2);
}

void Pace::on_congestion() {
    if (const Time now = shard_.timers().now(); now >= next_cut_) {
        restart_at(rate_after(sending_time_) * mildest_cut);
        next_cut_ = now + std::chrono::duration_cast<Duration>(round_trip_);
    }
}

void Pace::restart_at(double rate) {
    base_rate_ = std::max(rate, least_rate);
    sent_ = 0;
    sending_time_ = {};
}

}  // namespace urxe
