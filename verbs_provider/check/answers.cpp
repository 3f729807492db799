#include "verbs_provider/check/answers.h"

#include "net/os/per_process.h"
#include "rxe/device.h"

#include <atomic>
#include <iterator>
#include <map>
#include <mutex>
#include <set>

namespace urxe::provider::check {
namespace {

std::atomic<std::uint64_t> answers_polled;

// By number, so that a QP that is gone is simply not found.
struct Receivers {
    std::mutex mutex;
    std::map<const Device*, std::set<std::uint32_t>> numbers;
};

}  // namespace

void watch_for_answers(const Qp& qp) {
    Receivers& receivers = PerProcess<Receivers>::get();
    const std::scoped_lock lock(receivers.mutex);
    receivers.numbers[&qp.device()].insert(qp.index());
}

void note_possible_answer(const ibv_wc& polled) {
    if ((polled.opcode & IBV_WC_RECV) != 0 || polled.opcode == IBV_WC_RDMA_READ ||
        polled.opcode == IBV_WC_COMP_SWAP || polled.opcode == IBV_WC_FETCH_ADD) {
        ++answers_polled;
    }
}

// A write has no completion here, but it advances the PSN that its QP expects.
std::uint64_t activity_beside(const Qp& sender) {
    Receivers& receivers = PerProcess<Receivers>::get();
    const std::scoped_lock lock(receivers.mutex);
    std::set<std::uint32_t>& numbers = receivers.numbers[&sender.device()];
    std::uint64_t activity = answers_polled << 32;
    for (auto number = numbers.begin(); number != numbers.end();) {
        const Qp* qp = sender.device().find<Qp>(*number);
        number = qp != nullptr ? std::next(number) : numbers.erase(number);
        const bool takes_own_requests = qp != nullptr && qp->number() == sender.peer() &&
                                        qp->peer() == sender.number() &&
                                        sender.device().port().index_of(sender.route().destination);
        if (qp != nullptr && !takes_own_requests) {
            activity += qp->query().rq_psn - qp->attributes().rq_psn;
        }
    }
    return activity;
}

}  // namespace urxe::provider::check
