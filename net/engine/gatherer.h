// Decides whether a post leaves at once, or waits to share a system call or a fence with others.
#pragma once

#include "net/engine/pacing.h"
#include "rxe/qp.h"

#include <cstdint>
#include <utility>

namespace urxe {

// A request waits only behind others that are in flight, so their ACK ends the wait at the latest.
class Gatherer {
public:
    // For the requests from position `first` on, which were just committed.
    bool may_wait(Qp& qp, std::uint32_t first) {
        const SendQueue& queue = qp.send_queue();
        const std::uint32_t posted = queue.tail() - first;
        waiting_ += posted;
        streak_ += posted;
        if (posted == 0 || qp.state() != IBV_QPS_RTS || !is_reliable(qp.service()) ||
            queue.size() <= posted) {
            return false;
        }
        // A program that posts a few requests may then spin on memory. One that streams will not.
        const bool has_company = is_streaming_ || queue.size() - posted >= pacing::few_in_flight;
        if (!has_company || !queue[first].is(WorkClass::message)) {
            return false;
        }
        bytes_ += std::uint64_t{posted} * queue[first].length;
        if (qp.path().window().medium() != Medium::lossy) {
            return waiting_ < pacing::most_for_a_ring &&
                   queue[first].length <= pacing::largest_gathered_for_a_ring;
        }
        return waiting_ < pacing::most_for_a_system_call &&
               bytes_ < (queue[first].packets == 1 ? pacing::most_bytes_for_a_datagram
                                                   : pacing::most_bytes_for_a_socket);
    }

    void on_sent() {
        waiting_ = 0;
        bytes_ = 0;
    }

    // Says whether requests were waiting, which the poller must now send.
    bool on_poll() {
        if (streak_ > 0) {
            is_streaming_ = std::exchange(streak_, 0) >= pacing::posts_of_a_stream;
        }
        bytes_ = 0;
        return std::exchange(waiting_, 0) > 0;
    }

private:
    std::uint32_t waiting_ = 0;
    std::uint64_t bytes_ = 0;   // about those of the requests that wait
    std::uint32_t streak_ = 0;  // posts since the last poll
    bool is_streaming_ = false;
};

}  // namespace urxe
