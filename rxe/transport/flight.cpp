#include "rxe/transport/flight.h"

namespace urxe {

void Flight::abandon() {
    if (cost_ + probe_cost_ > 0) {
        stall();
        cost_ = 0;
    }
    give_up_long_reads();
    acked_ = next_ = sent_;
}

bool Flight::has_begun_request() const {
    const SendQueue& queue = qp_.send_queue();
    return !queue.empty() && queue.front().first_packet < sent_;
}

void Flight::advance(const SendWqe& wqe, const Part& part) {
    if (next_ < sent_) [[unlikely]] {
        qp_.shard().counters().add(Counter::retransmitted_pkts,
                                   wqe.is(WorkClass::rd_atomic) ? 1 : part.packets);
    }
    const std::uint64_t cost = part.cost(wqe);
    window().take(cost);
    cost_ += cost;
    next_ += part.packets;
    sent_ = std::max(sent_, next_);
    if (wqe.is(WorkClass::rd_atomic)) {
        ++rd_atomics_;
        if (is_long_read(wqe)) {
            if (!has_place_for_long_read()) {
                ++read_places_;
                window().add_long_reads(1);
            }
            ++long_reads_;
            long_read_end_ = std::max(long_read_end_, next_);
        }
    }
    cursor_ += next_ == wqe.end_packet() ? 1 : 0;
}

void Flight::take_answer(const SendWqe& wqe, const Part& part) {
    const std::uint64_t end = acked_ + part.packets;
    if (is_long_read(wqe)) {
        window().on_delivery(part.bytes);
    }
    if (end == wqe.end_packet() && end <= next_) {
        --rd_atomics_;
        long_reads_ -= is_long_read(wqe) ? 1 : 0;
    }
    if (end == wqe.end_packet() && is_long_read(wqe) && read_places_ > 0) {
        --read_places_;
        window().add_long_reads(-1);
    }
    acknowledge(end);
}

void Flight::acknowledge(std::uint64_t packet) {
    // The window needs no exact sizes: each packet gives back an equal share.
    const std::uint64_t freed =
        packet >= next_ ? cost_ : cost_ * (packet - acked_) / (next_ - acked_);
    cost_ -= freed;
    if (!stalled_) {
        window().give_back(freed);
    }
    window().on_delivery(freed);
    acked_ = packet;
    next_ = std::max(next_, packet);
    retire();
}

void Flight::retire() {
    SendQueue& queue = qp_.send_queue();
    while (!queue.empty()) {
        if (const SendQueue::Fault* fault = queue.fault_at(queue.head())) [[unlikely]] {
            if (qp_.state() == IBV_QPS_SQD && !has_begun_request()) {
                break;
            }
            qp_.fail_send(fault->status, std::string(fault->reason));
            return;
        }
        const SendWqe& wqe = queue.front();
        if (wqe.is(WorkClass::local) ? !wqe.executed : wqe.end_packet() > acked_) {
            break;
        }
        // An answer to the first transmission can overtake the second.
        cursor_ += cursor_ == queue.head() ? 1 : 0;
        qp_.complete_send();
    }
    qp_.notice_drain();
}

void Flight::go_back() {
    end_stall();
    window().give_back(std::exchange(cost_, 0));
    next_ = acked_;
    cursor_ = qp_.send_queue().head();
    rd_atomics_ = 0;
    long_reads_ = 0;
}

void Flight::give_up_long_reads() {
    if (read_places_ > 0) {
        window().add_long_reads(-std::exchange(read_places_, 0));
    }
}

void Flight::charge_probe(std::uint64_t cost) {
    probe_cost_ = cost;
    window().take(probe_cost_);
}

void Flight::stall() {
    window().give_back(std::exchange(probe_cost_, 0));
    if (!std::exchange(stalled_, true)) {
        window().give_back(cost_);
    }
}

void Flight::end_stall() {
    if (std::exchange(stalled_, false)) {
        window().give_back(std::exchange(probe_cost_, 0));
        window().take(cost_);
    }
}

}  // namespace urxe
