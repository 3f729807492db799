#include "rxe/transport/congestion_window.h"

#include <algorithm>
#include <utility>

namespace urxe {
namespace {

using namespace std::chrono_literals;

constexpr std::uint64_t kib = 1024;
constexpr std::uint64_t least_size = 16 * kib;
constexpr std::uint64_t initial_size = 128 * kib;  // fits a stock socket buffer
constexpr std::uint64_t most_size = 2048 * kib;
constexpr std::uint64_t growth_per_round_trip = 4 * kib;

}  // namespace

void CongestionWindow::set_medium(Medium medium) {
    medium_ = medium;
    size_ = medium == Medium::lossless ? most_size : initial_size;
    threshold_ = most_size;
}

// At least two long reads may be in flight, or the peer would idle for a round trip after each.
bool CongestionWindow::takes_long_read(std::uint64_t bytes) {
    const bool open = std::cmp_less(long_reads_, std::max<std::uint64_t>(size_ / bytes, 2));
    was_full_ |= !open;
    return open;
}

void CongestionWindow::on_delivery(std::uint64_t cost) {
    recovering_ -= std::min(recovering_, cost);
    // A window that was not the limit has not shown that a larger one would do.
    if (std::exchange(was_full_, false)) {
        const std::uint64_t growth =
            size_ < threshold_ ? cost
                               : std::max<std::uint64_t>(growth_per_round_trip * cost / size_, 1);
        size_ = std::min(size_ + growth, most_size);
    }
}

void CongestionWindow::on_loss() {
    note_losing();
    if (medium_ == Medium::lossy && recovering_ == 0) {
        size_ = threshold_ = recovering_ = std::max(size_ / 2, least_size);
    }
}

void CongestionWindow::on_congestion() {
    if (medium_ == Medium::lossy && recovering_ == 0) {
        size_ = threshold_ = std::max(size_ - size_ / 4, least_size);
        recovering_ = in_flight_;
    }
}

// A sample starts at a tick, after its packet has left, so the longer ones are nearer the truth.
void CongestionWindow::on_round_trip(Duration sample) {
    const int share = sample > round_trip_ ? 2 : 16;
    round_trip_ = knows_round_trip() ? round_trip_ + (sample - round_trip_) / share
                                     : std::max(sample, Duration(1));
}

Duration CongestionWindow::probe_delay() const {
    // A lossless link loses a request only to a QP that is not ready for it.
    if (medium_ == Medium::lossless) {
        return 5ms;
    }
    return std::clamp<Duration>(2 * round_trip_, 1ms, 200ms);
}

}  // namespace urxe
