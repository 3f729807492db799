// How much may be in flight to one peer.
#pragma once

#include "rxe/types.h"

#include <cstdint>

namespace urxe {

enum class Medium : std::uint8_t {
    lossy,     // a socket buffer or a switch drops what it has no room for
    lossless,  // the link itself holds a sender back
};

// A receiver's socket buffer is small and drops silently, and go-back-N sends a whole window again
// for each loss. So on a lossy medium the window grows with success and halves on loss.
class CongestionWindow {
public:
    explicit CongestionWindow(Medium medium) { set_medium(medium); }

    [[nodiscard]] Medium medium() const { return medium_; }
    void set_medium(Medium medium);

    // What packets count for. Even an empty one takes room in a socket buffer.
    static constexpr std::uint64_t cost(std::uint64_t packets, std::uint64_t bytes) {
        return bytes + packets * 256;
    }

    // The last burst may overshoot, so that no burst is cut small just to fit.
    bool is_open() {
        const bool open = in_flight_ < size_;
        was_full_ |= !open;
        return open;
    }
    // Long reads are counted apart. Their peer paces them, and they take long, so other requests
    // must not wait for them.
    bool takes_long_read(std::uint64_t bytes);
    void add_long_reads(std::int32_t count) { long_reads_ += count; }
    // The most bytes for one burst: a window holds at least two.
    [[nodiscard]] std::uint64_t burst_limit() const { return size_ / 2; }

    [[nodiscard]] std::uint64_t size() const { return size_; }
    [[nodiscard]] std::uint64_t in_flight() const { return in_flight_; }
    [[nodiscard]] std::int32_t long_reads() const { return long_reads_; }
    void take(std::uint64_t cost) { in_flight_ += cost; }
    void give_back(std::uint64_t cost) { in_flight_ -= cost; }

    void on_delivery(std::uint64_t cost);
    void on_loss();
    // A queue on the way has marked a packet.
    void on_congestion();

    // Whether packets have been seen to go missing on this path, in either direction.
    [[nodiscard]] bool is_losing() const { return is_losing_; }
    void note_losing() { is_losing_ = medium_ == Medium::lossy; }

    void on_round_trip(Duration sample);
    [[nodiscard]] bool knows_round_trip() const { return round_trip_ > Duration(); }
    // After this much silence, something was probably lost.
    [[nodiscard]] Duration probe_delay() const;

private:
    Medium medium_{};
    bool was_full_ = false;
    bool is_losing_ = false;
    std::uint64_t size_ = 0;
    std::uint64_t threshold_ = 0;  // below it the window doubles each round trip
    std::uint64_t in_flight_ = 0;
    std::uint64_t recovering_ = 0;  // yet to be delivered before another loss or mark counts
    std::int32_t long_reads_ = 0;
    Duration round_trip_{};
};

}  // namespace urxe
