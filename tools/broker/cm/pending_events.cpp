#include "tools/broker/cm/pending_events.h"

#include "tools/broker/cm/id.h"

namespace urxe::cm {

PendingEvents::PendingEvents(Changes& changes, const Name& name)
    : changes_(&changes), name_(name) {}
PendingEvents::~PendingEvents() = default;

void PendingEvents::push(QueuedEvent event) {
    ++counts_[event.owner];
    event.key = event.key != 0 ? event.key : ++changes_->last_key;
    const QueuedEvent& queued = events_.emplace_back(std::move(event));
    changes_->events[queued.key] = &queued;
    update_signal();
}

std::optional<QueuedEvent> PendingEvents::pop() {
    if (events_.empty()) {
        return std::nullopt;
    }
    QueuedEvent event = std::move(events_.front());
    events_.pop_front();
    uncount(event);
    return event;
}

PendingEvents::Events PendingEvents::withdraw(const Id& owner,
                                              std::optional<std::uint32_t> membership) {
    const auto is_wanted = [&](const EventRecord& record) {
        return !membership || (is(record, EventType::multicast_join) && record.id == *membership);
    };
    Events taken;
    std::size_t unseen = count(owner);
    for (auto next = events_.begin(); unseen > 0;) {
        const auto event = next++;
        if (event->owner != &owner) {
            continue;
        }
        --unseen;
        if (is_wanted(event->record)) {
            uncount(*event);
            taken.splice(taken.end(), events_, event);
        }
    }
    if (!taken.empty() && events_.empty()) {
        update_signal();
    }
    return taken;
}

std::size_t PendingEvents::count(const Id& owner) const {
    const auto found = counts_.find(&owner);
    return found == counts_.end() ? 0 : found->second;
}

void PendingEvents::set_signal(Signal signal) {
    signal_ = std::move(signal);
    update_signal();
}

void PendingEvents::update_signal() const {
    if (signal_) {
        signal_(!events_.empty());
    }
}

void PendingEvents::uncount(QueuedEvent& event) {
    changes_->events[std::exchange(event.key, 0)] = nullptr;
    if (--counts_.at(event.owner) == 0) {
        counts_.erase(event.owner);
    }
}

}  // namespace urxe::cm
