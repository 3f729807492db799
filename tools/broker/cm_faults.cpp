#include "tools/broker/cm_faults.h"

#include <algorithm>
#include <utility>

namespace urxe::broker {
namespace {

class CmOutlet final : public Path {
public:
    explicit CmOutlet(CmFaults::Send send) : Path(Medium::lossy), send_(std::move(send)) {}

    bool has_room(std::uint32_t /*bytes*/) override { return true; }
    void send(const Route& route, const Burst& burst) override { send_(route, burst); }

private:
    CmFaults::Send send_;
};

}  // namespace

CmFaults::CmFaults(EventLoop& loop, const Port& port, Counters& counters, Send send,
                   Callback after_delay)
    : port_(port),
      counters_(counters),
      outlet_(std::make_shared<CmOutlet>(std::move(send))),
      next_release_(loop, [this, after = std::move(after_delay)] {
          release_due();
          after();
      }) {}

void CmFaults::send(ClientId sender, const FaultSpec& faults, const Route& route,
                    const Burst& packet) {
    if (faults.is_harmless()) {
        forget(sender);
        outlet_->send(route, packet);
        return;
    }
    Tap& tap = taps_.try_emplace(sender, port_, counters_).first->second;
    if (tap.faults() != faults) {
        tap.set_faults(faults);
    }
    tap.send(*outlet_, route, packet);
    release_due();
}

void CmFaults::forget(ClientId sender) {
    if (auto entry = taps_.extract(sender)) {
        entry.mapped().release_all();
    }
}

void CmFaults::forget_all() {
    while (!taps_.empty()) {
        forget(taps_.begin()->first);
    }
}

void CmFaults::release_due() {
    Time next = never;
    for (auto& [sender, tap] : taps_) {
        tap.release_due();
        next = std::min(next, tap.deadline());
    }
    next_release_.set(next);
}

}  // namespace urxe::broker
