#include "net/tap/slow_link.h"

#include <algorithm>
#include <chrono>

namespace urxe {
namespace {

constexpr std::uint64_t header_bytes = 18 + 20 + 8 + 12 + 4;  // Ethernet, IP, UDP, BTH, ICRC

// Far deeper than a switch's, since a sender that waits for a core must find it still busy.
constexpr Duration time_per_sender = std::chrono::milliseconds(20);
constexpr Duration queue_time = std::chrono::milliseconds(40);
// With its headers. The queue holds one such beyond `queue_time`.
constexpr std::uint64_t largest_burst = std::uint64_t{96} * 1024;

constexpr Duration time_at_once = std::chrono::microseconds(500);

}  // namespace

Duration SlowLink::time_for(std::uint64_t bytes) const {
    return Duration(std::chrono::seconds(8 * bytes)) / static_cast<Duration::rep>(rate_);
}

std::uint32_t SlowLink::packets_at_once(std::uint32_t mtu) const {
    const Duration each = std::max(time_for(mtu + header_bytes), Duration(1));
    return static_cast<std::uint32_t>(std::max<Duration::rep>(time_at_once / each, 1));
}

std::uint64_t SlowLink::bytes_per_sender(Duration delay) const {
    const std::chrono::duration<double> time = time_per_sender + delay;
    return static_cast<std::uint64_t>(time.count() * static_cast<double>(rate_) / 8);
}

std::optional<SlowLink::Passage> SlowLink::enter(Time now, std::uint32_t packets,
                                                 std::uint64_t payload_bytes) {
    const Duration capacity = queue_time + time_for(largest_burst);
    const Duration length = time_for(payload_bytes + (packets * header_bytes));
    const Duration::rep arrival = now.time_since_epoch().count();
    for (Duration::rep busy_until = busy_until_;;) {
        // A longer wait than this queue can hold is left from a slower link.
        const bool is_idle = busy_until < arrival || busy_until > arrival + (2 * capacity.count());
        const Duration wait(is_idle ? 0 : busy_until - arrival);
        if (wait + length > capacity) {
            return std::nullopt;
        }
        if (busy_until_.compare_exchange_weak(busy_until, arrival + (wait + length).count())) {
            return Passage{now + wait + length, wait > wait_for_mark};
        }
    }
}

}  // namespace urxe
