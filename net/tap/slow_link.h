// The link of `rate=`, and the bounded queue before it. The queue is only a time: that at which the
// link will have sent all that it was given. So a device's processes can share it.
#pragma once

#include "rxe/types.h"

#include <atomic>
#include <chrono>
#include <cstdint>
#include <optional>

namespace urxe {

class SlowLink {
public:
    using BusyUntil = std::atomic<Duration::rep>;

    // Also the time between two marks for one peer: the sender cannot have reacted any sooner.
    static constexpr Duration wait_for_mark = std::chrono::milliseconds(10);

    struct Passage {
        Time end;                   // when the last bit has left
        bool is_congested = false;  // it waited long enough for a mark
    };

    // `rate` is in bits a second.
    SlowLink(std::uint64_t rate, BusyUntil& busy_until) : rate_(rate), busy_until_(busy_until) {}

    // How many packets may travel as one, without anybody's noticing.
    [[nodiscard]] std::uint32_t packets_at_once(std::uint32_t mtu) const;
    // A sender with this much on the way to one peer is held back, as by its own port. So it takes
    // several to fill the queue.
    [[nodiscard]] std::uint64_t bytes_per_sender(Duration delay) const;
    // Nothing if the queue is full.
    std::optional<Passage> enter(Time now, std::uint32_t packets, std::uint64_t payload_bytes);

private:
    [[nodiscard]] Duration time_for(std::uint64_t bytes) const;

    std::uint64_t rate_;
    BusyUntil& busy_until_;
};

}  // namespace urxe
